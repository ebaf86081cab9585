//! What the operating system says of the processor and its memory.

use std::sync::OnceLock;

fn field<'a>(text: &'a str, names: &[&str]) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim())
}

fn processor(names: &[&str]) -> Option<&'static str> {
    static FIRST: OnceLock<String> = OnceLock::new();
    let first = FIRST.get_or_init(|| {
        let Ok(file) = std::fs::File::open("/proc/cpuinfo") else { return String::new() };
        let lines = std::io::BufRead::lines(std::io::BufReader::new(file)).map_while(Result::ok);
        lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect()
    });
    field(first, names)
}

/// The model of the processor, or else its architecture.
pub fn name() -> &'static str {
    processor(&["model name"]).unwrap_or(std::env::consts::ARCH)
}

/// Who made the processor.
pub fn vendor() -> &'static str {
    processor(&["vendor_id"]).unwrap_or("unknown")
}

/// What decides the code that `-march=native` gives.
pub(crate) fn features() -> String {
    format!("{} {}", name(), processor(&["flags", "Features", "isa"]).unwrap_or_default())
}

/// The memory that can be had without swapping, where the system tells.
pub fn free_bytes() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes: u64 = field(&text, &["MemAvailable"])?.strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

/// The size of a page.
#[cfg(unix)]
pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// The memory that is installed.
#[cfg(unix)]
pub fn total_bytes() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).map_or(isize::MAX as u64, |pages| pages * page_bytes() as u64)
}

/// The size of a page.
#[cfg(windows)]
pub fn page_bytes() -> usize {
    4096
}

/// The memory that is installed.
#[cfg(windows)]
pub fn total_bytes() -> u64 {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetPhysicallyInstalledSystemMemory(kibibytes: &mut u64) -> i32;
    }
    let mut kibibytes = 0;
    let known = GetPhysicallyInstalledSystemMemory(&mut kibibytes) != 0;
    if known { kibibytes << 10 } else { isize::MAX as u64 }
}
