//! Runs a test as several ranks, each in a process of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use warpline::nccl::{Communicator, Options, World};
use warpline::{Device, DeviceId, Result, Stream};

use crate::common::*;

const FOLDER: &str = "STAND_IN_FOLDER";
const STAND_IN: &str = "STAND_IN_FUNCTION";

/// A rank that takes longer has hung.
const DEADLINE: Duration = Duration::from_secs(120);

/// The timeout of a test that lets it run out.
pub const SHORT: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq)]
pub enum On {
    StandIn,
    Gpu,
    Both,
}

pub fn is_stand_in() -> bool {
    std::env::var_os(STAND_IN).is_some()
}

fn stand_in() -> &'static Path {
    static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let files = [
            ("stand_in.cpp", include_str!("stand_in.cpp")),
            ("cuda.cpp", include_str!("../faults/cuda.cpp")),
            ("failing.h", include_str!("../faults/failing.h")),
        ];
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        compiler.args([
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-pthread",
            "-o",
            "stand-in.so",
            files[0].0,
        ]);
        assert!(compiler.current_dir(&folder).stdin(Stdio::null()).status().unwrap().success());
        // An open file outlives its folder, and leaves nothing behind.
        let library = std::fs::File::open(folder.path().join("stand-in.so")).unwrap();
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::IntoRawFd::into_raw_fd(library))
            .into()
    })
}

fn has_gpu() -> bool {
    let nccl = warpline::libraries().into_iter().find(|library| library.name() == "NCCL").unwrap();
    let Err(missing) = DeviceId::Cuda(0).version().and(nccl.path()) else { return true };
    assert!(
        !std::env::var("WARPLINE_REQUIRE").is_ok_and(|apis| apis.contains("cuda")),
        "{missing}"
    );
    skip(format_args!("on a GPU: {}", missing.to_string().lines().next().unwrap_or_default()));
    false
}

/// Runs `test` in `size` processes, with the variables that torchrun sets.
pub fn on_ranks(on: On, size: usize, test: impl Fn(&World) -> Result<()>) {
    if is_child() {
        return test(&World::from_env().unwrap()).unwrap();
    }
    if on != On::Gpu {
        launch(size, || {
            let mut command = child(&test);
            command.envs(
                ["WARPLINE_CUDA_LIBRARY", "WARPLINE_NCCL_LIBRARY"].map(|name| (name, stand_in())),
            );
            command.envs([(STAND_IN, "none"), ("STAND_IN_FAIL_AT", "0"), ("STAND_IN_STATUS", "0")]);
            command
        });
    }
    if on != On::StandIn && has_gpu() {
        launch(size, || child(&test));
    }
}

fn launch(size: usize, command: impl Fn() -> Command) {
    let folder = tempfile::tempdir().unwrap();
    let log = |rank: usize| folder.path().join(format!("log-{rank}"));
    let start = |rank: usize| {
        let (mut command, log) = (command(), std::fs::File::create(log(rank)).unwrap());
        command.env("RANK", rank.to_string()).env("LOCAL_RANK", "0");
        command.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, size.to_string())));
        command.envs(["TORCHELASTIC_RUN_ID", FOLDER].map(|name| (name, folder.path())));
        // NCCL lets ranks share a GPU if it takes them for different machines.
        command.env("NCCL_HOSTID", format!("rank-{rank}")).env_remove("WARPLINE_NCCL_ADDRESS");
        command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")]);
        command.stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap()
    };
    let (mut ranks, began) = ((0..size).map(start).collect::<Vec<_>>(), Instant::now());
    loop {
        let ends: Vec<_> = ranks.iter_mut().map(|rank| rank.try_wait().unwrap()).collect();
        let logs = || (0..size).map(|rank| std::fs::read_to_string(log(rank)).unwrap());
        if ends.iter().all(|end| end.is_some_and(|status| status.success())) {
            return logs().for_each(|log| assert!(log.contains("running 1 test"), "{log}"));
        }
        if ends.iter().flatten().any(|status| !status.success()) || began.elapsed() > DEADLINE {
            ranks.iter_mut().for_each(|rank| drop(rank.kill().and_then(|()| rank.wait())));
            let lines = |log: String| {
                log.lines()
                    .filter(|line| !line.starts_with("stand-in sees") && !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            panic!("{ends:?}\n{}", logs().map(lines).collect::<Vec<_>>().join("\n== next rank\n"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn connect(world: &World) -> Result<(Communicator, Stream)> {
    let device: Device = world.device()?;
    Ok((Communicator::new(&device, world, &Options::new())?, device.new_stream()?))
}

fn note(name: &str) -> PathBuf {
    Path::new(&std::env::var_os(FOLDER).unwrap()).join(name)
}

/// Leaves a note for the other ranks.
pub fn tell(name: &str, bytes: &[u8]) {
    let unfinished = note(&format!("{name}.new"));
    std::fs::write(&unfinished, bytes)
        .and_then(|()| std::fs::rename(unfinished, note(name)))
        .unwrap();
}

pub fn hear(name: &str) -> Vec<u8> {
    loop {
        match std::fs::read(note(name)) {
            Ok(bytes) => return bytes,
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
}
