//! `run --check`: the verdict for each file in `cases`, and the forms of a report.

use serde_json::Value;

use crate::common::{cxx_engine, has_nvrtc};
use crate::support::{Folder, run};

/// Each case, with the level, kind and line of its first finding.
const CASES: [(&str, &str); 37] = [
    ("async_before_wait", "error race 11"),
    ("atomic_block_scope", "error race 3"),
    ("barrier_in_branch", "warning divergence 5"),
    ("bytes_and_flag", "warning race 5"),
    ("cas_half_word", ""),
    ("clear_then_add_global", "error race 6"),
    ("clear_then_add_shared", "error race 6"),
    ("conversions", ""),
    ("deep_recursion", "error stack-overflow 3"),
    ("division_overflow", "error division 3"),
    ("far_shared_overrun", "error out-of-bounds 3"),
    ("flat_2d", ""),
    ("heap_overrun", "error out-of-bounds 5"),
    ("index_overflow", "error out-of-bounds 3"),
    ("local_after_return", "error freed 11"),
    ("local_pointer_overrun", "error out-of-bounds 3"),
    ("lockstep_sum", "error race 6"),
    ("lost_update_max", "error race 8"),
    ("masked_padding", ""),
    ("misaligned_float4", "error misaligned 4"),
    ("no_fence_lock", "error race 5"),
    ("null_function", "error bad-call 7"),
    ("race_hidden_by_zeros", "error race 5"),
    ("release_acquire", ""),
    ("role_split_barriers", "warning divergence 7"),
    ("shuffle_inactive", "error absent-lane 5"),
    ("shuffle_maximum", "error absent-lane 8"),
    ("struct_copy_overrun", "error out-of-bounds 9"),
    ("struct_member", "error out-of-bounds 4"),
    ("struct_padding", ""),
    ("third_reader_middle", "error race 12"),
    ("tree_without_barrier", "error race 10"),
    ("two_block_barrier", ""),
    ("uninit_global", "error uninitialized 6"),
    ("uninit_local", "error uninitialized 6"),
    ("volatile_spin", ""),
    ("wait_for_later_block", "error deadlock 6"),
];

/// Where the C++ engine differs: it follows no values, and runs one thread after the other.
const ON_CXX: [(&str, &str); 10] = [
    ("conversions", "error conversion 9"),
    ("index_overflow", ""),
    ("local_after_return", ""),
    ("local_pointer_overrun", ""),
    ("lost_update_max", "error race 7"),
    ("shuffle_inactive", "warning absent-lane 5"),
    ("shuffle_maximum", "warning absent-lane 7"),
    ("struct_copy_overrun", "error out-of-bounds 7"),
    ("tree_without_barrier", "error race 8"),
    ("uninit_local", ""),
];

fn results(folder: &Folder) -> Vec<Value> {
    let log: Value = serde_json::from_slice(&std::fs::read(folder.at("k.sarif")).unwrap()).unwrap();
    assert_eq!(log["version"], "2.1.0");
    log["runs"][0]["results"].as_array().unwrap().clone()
}

fn summary(result: &Value) -> String {
    let line = &result["locations"][0]["physicalLocation"]["region"]["startLine"];
    format!("{} {} {line}", result["level"], result["ruleId"]).replace('"', "")
}

fn check_cases(engine: &str, exceptions: &[(&str, &str)]) {
    let cases = std::path::Path::new("tests/command/cases");
    assert_eq!(cases.read_dir().unwrap().count(), CASES.len());
    let mut wrong = Vec::new();
    for (name, usual) in CASES {
        let expected = exceptions.iter().find(|it| it.0 == name).map_or(usual, |it| it.1);
        let (folder, text) = (
            Folder::new(),
            std::fs::read_to_string(cases.join(name).with_extension("cu")).unwrap(),
        );
        folder.write("k.cu", &text);
        let launch = text.lines().next().unwrap().strip_prefix("// launch: ").unwrap();
        let mut command = folder.command(&format!("run k.cu --kernel k --sarif k.sarif {launch}"));
        let ran = run(command.env("WARPLINE_CPU_ENGINE", engine));
        let found = results(&folder).first().map(summary).unwrap_or_default();
        if found != expected || ran.status != Some(expected.starts_with("error").into()) {
            wrong.push(format!("{name}: {found}, status {:?}", ran.status));
        }
        if name == "conversions" && found.is_empty() {
            let [most, all] = [i32::MAX.into(), u32::MAX.into()];
            assert_eq!(folder.read::<i64>("o.npy"), [most, most, 0, 0, most, all, 0]);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_case_gets_its_verdict_on_the_ptx_engine() {
    if has_nvrtc() {
        check_cases("ptx", &[]);
    }
}

#[test]
#[ignore = "compiles for half a minute"]
fn each_case_gets_its_verdict_on_the_cxx_engine() {
    if cxx_engine().is_some() {
        check_cases("cxx", &ON_CXX);
    }
}

const RUN: &str = "run k.cu --kernel k --grid 1 --block 64";

#[test]
fn a_race_shows_both_of_its_lines_and_a_hint() {
    let folder = Folder::new();
    folder.write("my lib/tile.h", "__device__ void put(int* to) {\n\tto[threadIdx.x] = 1; // é\n}");
    let text = "#include \"my lib/tile.h\"
        __global__ void k(int* y) {
            put(y);
            y[64 + threadIdx.x] = y[threadIdx.x ^ 32];
        }";
    folder.write("k.cu", text);
    let parts = [
        "error[race]: k: data race: read of element",
        "k.cu:4",
        "y[64 + threadIdx.x] = y[threadIdx.x ^ 32];",
        "tile.h:2",
        "to[threadIdx.x] = 1; // é",
        "help: put `__syncthreads()` between them",
        "found 1 error",
    ];
    run(&mut folder.command(&format!("{RUN} --sarif k.sarif -- out.npy=zeros:128")))
        .expect(1, &parts);
    let other = &results(&folder)[0]["relatedLocations"][0]["physicalLocation"];
    assert_eq!(other["artifactLocation"]["uri"], "my%20lib/tile.h");
    assert!(!folder.at("out.npy").exists());
}

#[test]
fn a_warning_fails_only_with_strict_and_the_summary_counts_what_is_suppressed() {
    let folder = Folder::new();
    folder.write(
        "k.cu",
        "__global__ void k(int* y) {\ny[0] = 1;\ny[1] = 1; // warpline: allow(race)\n}",
    );
    folder.write("rules", "race k.cu:2");
    let with = |options: &str| format!("{RUN} {options} -- out.npy=zeros:2");
    folder.fails(&with("--strict"), 1, &["warning[race]", "1 warning (1 suppressed)"]);
    folder.fails(&with("--suppressions k.cu"), 1, &["k.cu", "line 1", "no kind of fault"]);
    assert!(folder.succeeds(&with("--check")).stderr.contains("1 warning (1 suppressed)"));
    let ran = folder.succeeds(&with("--strict --suppressions rules"));
    assert!(ran.stderr.contains("no fault (2 suppressed)"), "{ran:?}");
    assert_eq!(folder.read::<i32>("out.npy"), [1, 1]);
}

#[test]
fn the_time_limit_can_be_set() {
    let folder = Folder::new();
    folder.write("k.cu", "__global__ void k(int* y) { while (true) atomicAdd(y, 1); }");
    folder.fails(&format!("{RUN} --timeout 0.2 -- y.npy=zeros:1"), 1, &["error[timeout]", "200ms"]);
    folder.fails(&format!("{RUN} --timeout 0 -- y.npy=zeros:1"), 2, &["--timeout"]);
}
