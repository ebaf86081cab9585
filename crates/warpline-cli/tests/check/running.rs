//! The command around its program: output, statuses, signals and progress.

use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Stdio;

use crate::support::{Folder, run};
use crate::{FLAGS, built};

#[test]
fn output_and_status_pass_through_and_a_run_without_kernels_says_so() {
    let folder = Folder::new();
    let ran = run(folder.command("check -- sh -c").arg("echo out; echo err >&2; exit 42"));
    assert_eq!(ran.expect(42, &["err\n", "no kernel ran"]).stdout, "out\n");
    run(folder.command("check -- sh -c").arg("kill -ABRT $$")).expect(134, &["signal 6"]);
}

#[test]
fn a_signal_reaches_the_program_and_nothing_is_left_behind() {
    let (folder, temporary) = (Folder::new(), tempfile::tempdir().unwrap());
    let mut command = folder.command("check -- sh -c");
    command.arg("kill $PPID; exec sleep 60").env("TMPDIR", temporary.path());
    run(&mut command).expect(143, &["signal 15"]);
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_long_launch_shows_progress_on_a_terminal_and_an_endless_one_is_stopped() {
    let source = r#"__global__ void idle(unsigned long long time) {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < time);
    }
    int main(int count, char**) { idle<<<1, 1>>>(count > 1 ? -1 : 1100000000); cudaDeviceSynchronize(); }"#;
    let Some(folder) = built("idle.cu", source, FLAGS) else { return };
    folder.fails("check --timeout 0.2 -- ./main endless", 1, &["error[timeout]", "idle.cu:4"]);

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: it stores two new descriptors, and takes null for the rest.
    let (ours, theirs) = unsafe {
        assert_eq!(
            libc::openpty(
                &mut ours,
                &mut theirs,
                std::ptr::null_mut(),
                std::ptr::null(),
                std::ptr::null()
            ),
            0
        );
        (OwnedFd::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    assert!(
        folder.command("check -- ./main").stderr(Stdio::from(theirs)).status().unwrap().success()
    );
    let mut shown = [0; 4096];
    let length = std::fs::File::from(ours).read(&mut shown).unwrap();
    let shown = String::from_utf8_lossy(&shown[..length]);
    assert!(shown.contains("1 of 1 blocks of idle"), "{shown}");
}
