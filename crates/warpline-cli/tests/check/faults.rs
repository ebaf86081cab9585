//! Each part of `faults.cu` gets the findings that its comments name, and no other.

use serde_json::Value;

use crate::support::run;
use crate::{FLAGS, built};

const SOURCE: &str = include_str!("faults.cu");

/// A part's name, and the line, the level with the kind, and some words of each of its findings.
type Part = (&'static str, Vec<(u64, &'static str, &'static str)>);

/// A part's kernels come between it and the blank line before it.
fn parts() -> Vec<Part> {
    let lines: Vec<_> = SOURCE.lines().zip(1..).collect();
    let part = |lines: &[(&'static str, u64)]| {
        let name = lines.iter().find_map(|it| it.0.strip_prefix("PART(")?.split(')').next())?;
        let finding = |&(line, number): &(&'static str, u64)| {
            let (label, words) = line.split_once("  // ")?.1.split_once(": ")?;
            label.contains(' ').then_some((number, label, words))
        };
        Some((name, lines.iter().filter_map(finding).collect()))
    };
    lines.split(|it| it.0.is_empty()).filter_map(part).collect()
}

#[test]
fn each_fault_is_found_at_its_line_and_right_programs_pass() {
    let Some(folder) = built("faults.cu", SOURCE, &format!("{FLAGS} -lcuda")) else { return };
    assert_eq!(parts().len(), SOURCE.matches("\nPART(").count());
    for (name, wanted) in parts() {
        let ran =
            run(&mut folder.command(&format!("check --devices 2 --sarif found -- ./main {name}")));
        let log: Value =
            serde_json::from_slice(&std::fs::read(folder.at("found")).unwrap()).unwrap();
        let found = log["runs"][0]["results"].as_array().unwrap();
        assert_eq!(found.len(), wanted.len(), "{name}: {}", ran.stderr);
        for (found, &(line, label, words)) in found.iter().zip(&wanted) {
            let place = &found["locations"][0]["physicalLocation"];
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let is_right = place["artifactLocation"]["uri"] == "faults.cu"
                && place["region"]["startLine"] == line
                && format!("{} {}", text(&found["level"]), text(&found["ruleId"])) == label
                && text(&found["message"]["text"]).contains(words);
            assert!(is_right, "{name}: {}", ran.stderr);
        }
        let may_crash = wanted
            .iter()
            .any(|it| ["pointer", "freed", "unread"].iter().any(|kind| it.1.contains(kind)));
        assert!(may_crash || !ran.stderr.contains("ended by signal"), "{name}: {}", ran.stderr);
        ran.expect(wanted.iter().any(|it| it.1.starts_with("error")).into(), &[]);
        if wanted.is_empty() {
            folder.succeeds(&format!("check --devices 2 --no-check -- ./main {name}"));
        }
    }

    let race = "-- ./main two_streams_write_the_same_bytes";
    let lines =
        ["set<<<1, 32, 0, s>>>(a, 1);", "allocation 1 was made here", "2 launches found 1 error"];
    folder.fails(&format!("check {race}"), 1, &lines);
    folder.write("rules", "\u{feff}stream-race faults.cu\r\n");
    assert!(
        folder
            .succeeds(&format!("check --suppressions rules {race}"))
            .stderr
            .contains("no fault (1 suppressed)")
    );
    folder.fails("check --strict -- ./main memory_leaks", 1, &["1 warning (1 suppressed)"]);
    // Its children are covered, and what they all find is shown once.
    folder.write("script", "for i in 1 2; do ./main two_streams_write_the_same_bytes & done; wait");
    folder.fails("check -- sh script", 1, &["4 launches found 1 error"]);
}
