; `scale` and `direct` of `library.cu` in other terms: 3 times the root of (x + 1) squared.
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"

@factor = addrspace(1) global i32 3, align 4

declare float @__nv_hypotf(float, float)

define i32 @scale(i32 %x) {
  %next = add i32 %x, 1
  %real = sitofp i32 %next to float
  %root = call float @__nv_hypotf(float %real, float 0.0)
  %near = fadd float %root, 0.5
  %whole = fptosi float %near to i32
  %by = load i32, i32 addrspace(1)* @factor
  %result = mul i32 %whole, %by
  ret i32 %result
}

define void @direct(i32* %in, i32* %out) {
  %x = load i32, i32* %in
  %result = call i32 @scale(i32 %x)
  store i32 %result, i32* %out
  ret void
}

; Link-time optimisation keeps only these.
@llvm.used = appending global [3 x i8*] [
  i8* bitcast (i32 (i32)* @scale to i8*),
  i8* bitcast (void (i32*, i32*)* @direct to i8*),
  i8* addrspacecast (i8 addrspace(1)* bitcast (i32 addrspace(1)* @factor to i8 addrspace(1)*) to i8*)
], section "llvm.metadata"

!nvvm.annotations = !{!0}
!nvvmir.version = !{!1}
!0 = !{void (i32*, i32*)* @direct, !"kernel", i32 1}
!1 = !{i32 2, i32 0}
