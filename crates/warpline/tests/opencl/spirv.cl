// The source of spirv.spv:
//   clang -c -target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -fno-discard-value-names -O1 -emit-llvm spirv.cl -o spirv.bc
//   llvm-spirv --spirv-max-version=1.0 spirv.bc -o spirv.spv
typedef struct { char tag; float2 line; } Line;

kernel void apply(Line by, uint n, global const float* x, local float* tile, global float* y) {
    size_t i = get_local_id(0);
    tile[i] = x[i] * by.line.x + by.line.y + by.tag;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[i] = tile[n - 1 - i];
}
