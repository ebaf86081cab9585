//! What the suite's tests share.

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use warpline::{
    Device, DeviceSlice, DeviceSliceMut, Event, Grid, Kernel, Module, Result, Source, Stream,
};

/// Far longer than anything here takes, and short enough to fail instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A kernel of `kernels.cu`.
pub fn kernel(device: &Device, name: &str) -> Result<Kernel> {
    static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());
    let mut modules = MODULES.lock().unwrap();
    if !modules.iter().any(|module| module.device() == device) {
        modules.push(
            device.compile(Source::portable(include_str!("kernels.cu")).with_name("kernels.cu"))?,
        );
    }
    modules.iter().find(|module| module.device() == device).unwrap().kernel(name)
}

/// `to[i] = to[i] * 31 + from[i] + salt`, on a device.
pub fn mix_in(
    stream: &Stream,
    from: impl DeviceSlice<Element = u32>,
    mut to: impl DeviceSliceMut<Element = u32>,
    salt: u32,
) -> Result<()> {
    let (kernel, len) = (kernel(stream.device(), "mix_in")?, from.len().min(to.len()));
    // One block size, as some drivers compile anew for each.
    let grid = Grid::covering(len).with_block_size(64);
    // SAFETY: thread i touches element i alone, and i < len.
    unsafe { stream.launch(&kernel, grid, (&from, &mut to, salt, len as i32)) }
}

/// The same on the host.
pub fn mixed(from: u32, to: u32, salt: u32) -> u32 {
    to.wrapping_mul(31).wrapping_add(from).wrapping_add(salt)
}

/// Holds a stream back long enough for work that ignores it to overtake.
pub fn delay(stream: &Stream) -> Result<()> {
    stream.host_task((), |()| std::thread::sleep(Duration::from_millis(40)))
}

/// Stops a stream until the result is dropped.
pub fn hold(stream: &Stream) -> Result<Sender<()>> {
    let (release, released) = channel();
    stream.host_task((), move |()| {
        let _ = released.recv_timeout(2 * PATIENCE);
    })?;
    Ok(release)
}

/// Whether an event completes by itself.
pub fn completes(event: &Event) -> Result<bool> {
    let start = Instant::now();
    while !event.is_complete()? && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    event.is_complete()
}

/// Whether the device is a simulator, which cannot take large workloads.
pub fn is_slow(device: &Device) -> bool {
    device.summary().name.contains("Oclgrind")
}

/// Whether a memory checker serialises the work, so that streams cannot overtake each other.
pub fn is_sanitized() -> bool {
    std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("NV_SANITIZER"))
}
