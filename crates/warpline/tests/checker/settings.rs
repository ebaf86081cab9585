//! What a checker reports, and the settings that change it.

use std::time::Duration;

use warpline::ErrorKind::{InvalidInput, TaskFailed};
use warpline::FaultKind::{OutOfBounds, Race, Timeout};
use warpline::{Checker, Device, DeviceId, Grid, Source};

use crate::common::{self, refused};
use crate::{findings, is_ptx, launch, on_each_engine};

const THREE_FAULTS: &str = "template <int> __global__ void k(int* m) {
    m[0] = threadIdx.x; /* first */
    for (int it = 0; it < 9; it++) m[1] += threadIdx.x;
    m[2] = 1;
}";

fn three_faults(comment: &str) -> Source {
    Source::cuda(THREE_FAULTS.replace("first", comment))
        .with_name("src/vendor/k.cu")
        .with_instance("k<0>")
}

fn lines(checker: &Checker) -> Vec<u32> {
    let mut lines =
        Vec::from_iter(checker.findings().into_iter().map(|it| it.site.location.unwrap().1));
    lines.sort_unstable();
    lines
}

#[test]
fn each_distinct_fault_is_reported_once_and_in_the_same_words_each_time() {
    on_each_engine(|device| {
        let (checker, grid) = (Checker::new().quiet(true), Grid::blocks(50, 64));
        let run = || launch(&device.with_checker(&checker)?, three_faults(""), "k<0>", grid);
        let error = run().unwrap_err();
        assert_eq!(error.kernel_faults(), &checker.findings()[..2]);
        assert_eq!(error.kernel_fault(), error.kernel_faults().first());
        for _ in 0..5 {
            assert_eq!(run().unwrap_err().to_string(), error.to_string());
        }
        assert_eq!(lines(&checker), [2, 3, 4]);
        assert!(checker.findings()[2].is_warning);
        Ok(())
    });
}

#[test]
fn the_ptx_engine_goes_on_after_a_bad_access() {
    let text = "__global__ void k(int* m) {
        m[1024] = 1;
        m[0] = threadIdx.x;
        m[-5] = 1;
    }";
    on_each_engine(|device| {
        let found = findings(device, Source::cuda(text), "k", Grid::blocks(1, 2));
        let all = [OutOfBounds, Race, OutOfBounds];
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it.kind)),
            all[..if is_ptx(device) { 3 } else { 1 }]
        );
        Ok(())
    });
}

#[test]
fn a_warning_fails_only_a_strict_checker() {
    let source = Source::cuda("__global__ void k(int* m) { *m = 1; }");
    on_each_engine(|device| {
        let run = |it: Checker| {
            launch(&device.with_checker(&it)?, source.clone(), "k", Grid::blocks(2, 2))
        };
        assert_eq!(run(Checker::new().quiet(true))?[0], 1);
        refused(run(Checker::new().strict(true)), TaskFailed, &["the same value"]);
        Ok(())
    });
}

#[test]
fn a_comment_or_a_rule_suppresses_a_finding_which_is_still_counted() {
    let cases: [(&str, &str, &[u32]); 13] = [
        ("warpline: allow", "", &[3, 4]),
        ("warpline: allow(misaligned, race)", "", &[3, 4]),
        ("warpline: allow(misaligned)", "", &[2, 3, 4]),
        ("", "race k.cu:3", &[2, 4]),
        ("", "\u{feff}# Ours.\r\n\r\n  RACE\t./vendor\\k.cu:3  # why\r\nrace k.cu:4", &[2]),
        ("", "race k.cu", &[]),
        ("", "* vendor/", &[]),
        ("", "race k", &[]),
        ("", "race k<0>", &[]),
        ("", "race dor/", &[2, 3, 4]),
        ("", "race .cu", &[2, 3, 4]),
        ("", "race other/k.cu", &[2, 3, 4]),
        ("", "out_of_bounds k.cu", &[2, 3, 4]),
    ];
    on_each_engine(|device| {
        for (comment, rules, left) in cases {
            let checker = Checker::new().strict(true).with_suppressions(rules)?;
            let outcome = launch(
                &device.with_checker(&checker)?,
                three_faults(comment),
                "k<0>",
                Grid::blocks(1, 2),
            );
            let found = (outcome.is_ok(), &*lines(&checker), checker.suppressed());
            assert_eq!(found, (left.is_empty(), left, 3 - left.len()), "{comment}{rules}");
        }
        Ok(())
    });
}

#[test]
fn a_bad_rule_is_refused_with_its_line() {
    let with = |text| Checker::new().with_suppressions(text);
    refused(with("race a.cu\nrase b.cu"), InvalidInput, &["line 2", "\"rase\"", "out-of-bounds"]);
    refused(with("\n\nrace"), InvalidInput, &["line 3", "needs a file"]);
    let error = Checker::new().with_suppression_file("no such file").unwrap_err();
    assert!(error.to_string().contains("no such file"), "{error}");
}

#[test]
fn a_time_limit_ends_an_endless_kernel_and_no_rule_hides_that() {
    let _alive = common::watchdog(Duration::from_secs(300));
    let text = "__global__ void writes(int* m) { for (volatile int* it = m;;) *it += 1; }
        __global__ void computes(int* m) { unsigned it = *m; while (it != 1) it = 3 * it + 2; *m = 1; }";
    on_each_engine(|device| {
        let checker = Checker::new().with_time_limit(Duration::from_millis(200));
        let device = device.with_checker(&checker.with_suppressions("* kernel.cu")?)?;
        for name in ["writes", "computes"] {
            let outcome = launch(&device, Source::cuda(text), name, Grid::blocks(1, 1));
            assert_eq!(
                refused(outcome, TaskFailed, &["200ms"]).kernel_fault().unwrap().kind,
                Timeout
            );
        }
        Ok(())
    });
}

#[test]
fn the_environment_sets_up_the_usual_checker() {
    let test = || {
        let text = "__global__ void k(int* m) {\n m[0] = 1;\n m[1] = 1;\n}";
        let device = Device::open(DeviceId::Cpu).unwrap();
        let outcome = launch(&device, Source::cuda(text), "k", Grid::blocks(1, 2));
        assert_eq!(refused(outcome, TaskFailed, &["kernel.cu:3"]).kernel_faults().len(), 1);
        assert_eq!(Checker::from_env().unwrap().time_limit(), Duration::from_millis(90_500));
    };
    if common::is_child() {
        return test();
    } else if crate::engines().is_empty() {
        return;
    }
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, "race kernel.cu:2").unwrap();
    let mut child = common::child(&test);
    child.env("WARPLINE_CHECK", "strict").env("WARPLINE_CHECK_TIMEOUT", "90.5");
    common::assert_child_passes(child.env("WARPLINE_CHECK_SUPPRESSIONS", rules.path()));
}
