//! Building from sources, and what is said of programs that were built in a way that cannot run.

use crate::support::{Folder, run};
use crate::{built, compile, nvcc};

const HELLO: &str = r#"#include <cstdio>
__global__ void hello() { printf("hello\n"); }
int main() { hello<<<1, 1>>>(); cudaDeviceSynchronize(); }"#;

#[test]
fn several_files_are_built_linked_and_run_with_their_arguments() {
    let Some(_) = nvcc() else { return };
    let folder = Folder::new();
    folder
        .write("some headers/shared.h", "extern __device__ int bias; __device__ int scaled(int);");
    folder.write("-a library.cu", "__device__ int bias = 2;\n__device__ int scaled(int x) {\nint few[2] = {FACTOR, 0};\nreturn few[x];\n}");
    folder.write(
        "main.cu",
        r#"#include <cstdio>
        #include "shared.h"
        __global__ void show(int x) { printf("%d\n", scaled(x) + bias); }
        int main(int, char** words) { show<<<1, 1>>>(atoi(words[1])); cudaDeviceSynchronize(); return 7; }"#,
    );
    let check = |argument| {
        let mut command = folder.command("check -D FACTOR=40 --nvcc -rdc=true main.cu");
        run(command.args(["./-a library.cu", "-I", "some headers", "--", argument]))
    };
    assert_eq!(check("0").expect(7, &["1 launch found no fault"]).stdout, "42\n");
    check("2").expect(1, &["out-of-bounds", "-a library.cu:4", "main.cu:4"]);
}

#[test]
fn thrust_runs_and_a_race_of_its_own_is_no_error() {
    let Some(_) = nvcc() else { return };
    let folder = Folder::new();
    folder.write(
        "unique.cu",
        r#"#include <thrust/device_vector.h>
        #include <thrust/unique.h>
        int main() {
            std::vector<int> thirds(9000);
            for (int i = 0; i < 9000; ++i) thirds[i] = i / 3;
            thrust::device_vector<int> x = thirds;
            printf("%d", int(thrust::unique(x.begin(), x.end()) - x.begin()));
        }"#,
    );
    let ran = folder.succeeds("check unique.cu");
    assert!(ran.stdout == "3000" && ran.stderr.contains("<...>: data race"), "{ran:?}");
}

#[test]
fn a_macro_arrives_as_it_was_typed() {
    let Some(_) = nvcc() else { return };
    let folder = Folder::new();
    folder.write("m.cu", "#include <cstdio>\nint main() { printf(TEXT, PAIR); }");
    let ran = folder.succeeds(r#"check m.cu -D PAIR=1,2 -D TEXT="%d,%d\t\";`id`$HOME\\""#);
    assert_eq!(ran.stdout, "1,2\t\";`id`$HOME\\");
}

#[test]
fn what_cannot_be_built_is_named() {
    let folder = Folder::new();
    folder.fails("check", 2, &["a .cu file"]);
    folder.fails("check absent.cu", 1, &["absent.cu", "No such file"]);
    folder.fails("check -- ./absent", 1, &["cannot run ./absent"]);
    folder.fails("check --devices 0 -- true", 2, &["--devices"]);
    folder.write("program", "");
    folder.fails("check program", 2, &["after `--`"]);
    folder.write("hello.cu", HELLO);
    folder.fails("check --sarif hello.cu other.cu", 2, &["over the source hello.cu"]);
    for name in ["$(id>ran).cu", "`id>ran`.cu", "a\";id>ran;\".cu", r"a\b.cu", "a,b.cu"] {
        folder.write(name, HELLO);
        folder.fails(&format!("check {name}"), 2, &["nvcc cannot take", name]);
        folder.fails(&format!("check hello.cu -I {name}"), 2, &["nvcc cannot take", name]);
    }
    std::os::unix::fs::symlink("$(id>ran).cu", folder.at("link.cu")).unwrap();
    folder.fails("check link.cu", 2, &["nvcc cannot take"]);
    if nvcc().is_some() {
        folder.write("wrong.cu", "int main() { nonsense }");
        folder.fails("check wrong.cu", 1, &["wrong.cu(1)", "could not build"]);
    }
}

#[test]
fn a_static_runtime_fails_the_check_and_the_way_out_is_named() {
    let Some(folder) = built("hello.cu", HELLO, "-arch=compute_90") else { return };
    folder.fails(
        "check -- ./main",
        1,
        &["main has CUDA's runtime linked into it", "-cudart shared"],
    );
}

#[test]
fn code_without_ptx_fails_the_check_and_the_way_out_is_named() {
    let Some(folder) =
        built("hello.cu", HELLO, "-gencode=arch=compute_90,code=sm_90 -cudart=shared")
    else {
        return;
    };
    folder.fails("check -- ./main", 1, &["main has machine code but no PTX", "-arch=compute_90"]);
}

#[test]
fn a_vendors_library_is_named_and_so_is_a_missing_call_once() {
    let folder = Folder::new();
    let call = |name| {
        format!(
            "#include <dlfcn.h>\nextern \"C\" int call() {{ return ((int (*)(int, int))dlsym(dlopen(\"libcuda.so\", 1), \"{name}\"))(0, 0); }}\n"
        )
    };
    compile(&folder, &call("cuGetExportTable"), &["-shared", "-fPIC", "-o", "libcublas.so.13"]);
    compile(&folder, "extern \"C\" int call(); int main() { call(); }", &["./libcublas.so.13"]);
    folder.fails("check -- ./a.out", 1, &["uses libcublas.so.13", "Leave out the tests"]);
    compile(
        &folder,
        &(call("cuGraphicsMapResources") + "int main() { return call() + call() != 2 * 801; }"),
        &[],
    );
    assert_eq!(
        folder
            .succeeds("check -- ./a.out")
            .stderr
            .matches("not supported: cuGraphicsMapResources")
            .count(),
        1
    );
}
