//! When a kernel gets native code, and what happens where it cannot.

use std::time::Duration;

use warpline::ErrorKind::InvalidInput;
use warpline_cpu::ptx::{Function, Policy, When};

use super::{kernel, policies, run};
use crate::common::{self, refused};
use crate::{cpu, module, module_text};

const HOT: Policy = Policy { when: When::Hot, max_vector_bits: 512 };

/// Each thread adds up the numbers below the input, and its rank.
const SUM: &str = "ld.global.u32 %r3, [%x]; mov.u32 %r4, 0; mov.u32 %r5, %r0;
    L: add.u32 %r5, %r5, %r4; xor.b32 %r5, %r5, %r0; xor.b32 %r5, %r5, %r0; add.u32 %r4, %r4, 1;
    setp.lt.u32 %p1, %r4, %r3; @%p1 bra L; mad.lo.u64 %y, %i, 8, %y; st.global.u32 [%y], %r5;";

fn sum(function: &Function, blocks: u32, threads: u32, below: u64) {
    let count = (blocks * threads) as usize;
    let expected: Vec<_> = (0..count as u64).map(|rank| rank + below * (below - 1) / 2).collect();
    assert_eq!(run(function, blocks, [threads, 1, 1], &[below], count).unwrap(), expected);
}

/// Launches until some blocks have run natively.
fn heat(function: &Function, threads: u32) {
    let (_alive, before) = (common::watchdog(Duration::from_secs(300)), function.native_blocks());
    while function.native_blocks() == before {
        sum(function, 8, threads, 1000);
    }
}

#[test]
fn a_kernel_gets_native_code_for_each_size_of_block_once_it_has_run_often() {
    if policies().is_empty() {
        return;
    }
    let function = kernel(&module_text("", SUM), HOT);
    for threads in [64, 100] {
        let before = function.native_blocks();
        sum(&function, 1, threads, 10);
        assert_eq!(function.native_blocks(), before);
        heat(&function, threads);
        let [whole, _] = function.native_blocks();
        sum(&function, 5, threads, 10);
        assert_eq!(function.native_blocks(), [whole + 5, 0]);
    }
}

/// The compiler of these processes notes each compile, and can be told to hang or to fail.
#[test]
#[cfg(unix)]
fn code_is_cached_and_no_launch_waits_for_a_compiler_or_needs_one() {
    let test = || {
        let function = kernel(&module_text("", SUM), HOT);
        let folder = std::path::PathBuf::from(std::env::var_os("FOLDER").unwrap());
        let _alive = common::watchdog(Duration::from_secs(300));
        match &*std::env::var("EXPECTED").unwrap() {
            "native" => return heat(&function, 64),
            "called" => {
                while !folder.join("called").exists() {
                    sum(&function, 8, 64, 1000);
                }
            }
            _ => {}
        }
        (0..20).for_each(|_| sum(&function, 16, 64, 10_000));
        assert_eq!(function.native_blocks(), [0, 0]);
    };
    if common::is_child() {
        return test();
    } else if policies().is_empty() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (script, called) = (folder.path().join("compiler"), folder.path().join("called"));
    let is_called = |compiler: &str, compile: &str, expected: &str| {
        let text = format!(
            "[ \"$1\" = --version ] && exec c++ \"$@\"\ntouch '{}'\n{compile}",
            called.display()
        );
        std::fs::write(&script, text).unwrap();
        let mut child = common::child(&test);
        child.env("CXX", format!("{compiler} {}", script.display())).env("EXPECTED", expected);
        child.env("WARPLINE_CACHE_DIR", folder.path().join("cache")).env("FOLDER", folder.path());
        common::assert_child_passes(&mut child);
        std::fs::remove_file(&called).is_ok()
    };
    assert!(!is_called("absent", "", "interpreted"));
    assert!(is_called("sh", "sleep 1000", "called"));
    assert!(is_called("sh", "exit 1", "called"));
    assert!(is_called("sh", "exec c++ \"$@\"", "native"));
    assert!(!is_called("sh", "exit 1", "native"));
}

#[test]
fn a_variable_with_an_unknown_value_is_an_error_that_names_the_choices() {
    let test = || {
        let outcome = cpu().compile(module("", SUM)).and_then(|it| it.kernel("k"));
        refused(outcome, InvalidInput, &["WARPLINE_NATIVE", "`never`", "\"off\""]);
    };
    if common::is_child() {
        return test();
    }
    common::assert_child_passes(common::child(&test).env("WARPLINE_NATIVE", "off"));
}
