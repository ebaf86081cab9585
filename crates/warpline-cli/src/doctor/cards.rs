//! The graphics cards on Linux's PCI bus that no API lists, and what each lacks.

use std::path::Path;

use warpline::{DeviceKind, DeviceSummary};

/// Each maker's PCI id, the names that its devices give for it, and what it takes to use them.
const MAKERS: [(&str, &[&str], &str); 3] = [
    (
        "0x10de",
        &["NVIDIA"],
        "It needs NVIDIA's driver (`nvidia-smi` then lists it), `--gpus all` in a container, and a \
         CUDA_VISIBLE_DEVICES that does not hide it.",
    ),
    (
        "0x1002",
        &["AMD", "Advanced Micro Devices"],
        "It needs ROCm's OpenCL or Mesa's (with RUSTICL_ENABLE=radeonsi), and access to /dev/dri.",
    ),
    ("0x8086", &["Intel"], "It needs Intel's OpenCL (intel-opencl-icd), and access to /dev/dri."),
];

/// A sentence for each card under `bus` whose maker has no GPU among `devices`.
pub fn unseen(bus: &Path, devices: &[DeviceSummary]) -> Vec<String> {
    let is_listed = |names: &[&str]| {
        let mut gpus = devices.iter().filter(|device| device.kind == DeviceKind::Gpu);
        gpus.any(|gpu| names.iter().any(|name| gpu.vendor.contains(name)))
    };
    let advise = |card: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(card.path().join(name)).ok();
        let vendor = read("vendor")?;
        let (_, names, advice) = MAKERS.iter().find(|(id, ..)| *id == vendor.trim())?;
        // Class 3 is the display controllers, with or without an output.
        if !read("class")?.starts_with("0x03") || is_listed(names) {
            return None;
        }
        let driver = card.path().join("driver").read_link().unwrap_or_else(|_| "none".into());
        let (place, driver) = (card.file_name(), driver.file_name()?.display());
        Some(format!("{} GPU at {} (kernel driver: {driver})\n{advice}", names[0], place.display()))
    };
    let mut all: Vec<_> =
        bus.read_dir().into_iter().flatten().flatten().filter_map(advise).collect();
    all.sort();
    all
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_reported_until_a_gpu_of_its_maker_is_listed() {
        let bus = tempfile::tempdir().unwrap();
        for (place, vendor, class) in [
            ("0000:3b:00.0", "0x10de\n", "0x030200\n"),
            ("0000:3b:00.1", "0x10de\n", "0x040300\n"),
            ("0000:00:02.0", "0x1234\n", "0x030000\n"),
        ] {
            let card = bus.path().join(place);
            std::fs::create_dir(&card).unwrap();
            std::fs::write(card.join("vendor"), vendor).unwrap();
            std::fs::write(card.join("class"), class).unwrap();
            std::os::unix::fs::symlink("../drivers/nouveau", card.join("driver")).unwrap();
        }
        let [advice] = &unseen(bus.path(), &[])[..] else { panic!() };
        assert!(advice.starts_with("NVIDIA GPU at 0000:3b:00.0 (kernel driver: nouveau)"));

        let mut gpu = warpline::Device::open(warpline::DeviceId::Cpu).unwrap().summary().clone();
        (gpu.kind, gpu.vendor) = (DeviceKind::Gpu, "NVIDIA Corporation".to_owned());
        assert!(unseen(bus.path(), &[gpu]).is_empty());
    }
}
