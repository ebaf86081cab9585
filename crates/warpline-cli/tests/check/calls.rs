//! The stand-ins answer as a GPU does.

use std::path::PathBuf;
use std::process::Command;

use crate::common::*;
use crate::support::{Folder, run};
use crate::{FLAGS, built, compile};

const RECORDED: &str = include_str!("calls.txt");

#[track_caller]
fn compare(command: impl Fn() -> Command) {
    for part in RECORDED.trim_start_matches("== ").split("\n== ") {
        let printed = run(command().arg(part.lines().next().unwrap()));
        let lines = printed.stdout.trim_start_matches("== ").lines();
        lines.clone().zip(part.lines()).for_each(|(found, wanted)| assert_eq!(found, wanted));
        assert_eq!(lines.count(), part.lines().count(), "{}", printed.stderr);
    }
}

#[test]
fn each_call_gets_the_recorded_answer_with_and_without_checks_and_on_a_gpu() {
    let Some(folder) = built("calls.cu", include_str!("calls.cu"), &format!("{FLAGS} -lcuda"))
    else {
        return;
    };
    compare(|| folder.command("check --no-check -- ./main"));
    compare(|| folder.command("check -- ./main"));
    let is_hopper =
        |device: &warpline::Device| is_cuda(device) && device.summary().version.major() == 9;
    on_devices("a Hopper GPU", is_hopper, |_| {
        compare(|| Command::new(folder.at("main")));
        Ok(())
    });
}

#[test]
fn a_program_for_cuda_12_gets_that_releases_forms() {
    let Some(wheels) = std::env::var_os("WARPLINE_TEST_CUDA_12").map(PathBuf::from) else {
        return skip("WARPLINE_TEST_CUDA_12 names no folder of wheels");
    };
    let at = |option: &str, part: &str| {
        format!("{option}{}", wheels.join("nvidia").join(part).display())
    };
    let (folder, includes) =
        (Folder::new(), ["cuda_runtime", "cuda_nvcc"].map(|it| at("-I", it) + "/include"));
    let library = at("", "cuda_runtime/lib/libcudart.so.12");
    compile(&folder, include_str!("older.cpp"), &[&includes[0], &includes[1], &library]);
    assert_eq!(folder.succeeds("check -- ./a.out").stdout, "9 132 232448 268435456 1\n0 1 0\n");
}
