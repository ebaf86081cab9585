//! The device to compile for, and which releases of CUDA and which code suit it.

use std::fmt;

use warpline_types::Version;

/// The oldest release of CUDA whose driver and compilers warpline works with.
pub const OLDEST_CUDA: Version = Version::new(12, 0);

/// In a [`Target`], for code that is not meant for this machine's driver.
pub(super) const ANY_DRIVER: Version = Version::new(u16::MAX, 0);

/// As that, for the stand-in of `warpline check`. It takes PTX of any version, and nothing else.
const STAND_IN: Version = Version::new(u16::MAX, 1);

/// The device to compile for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// Its compute capability.
    pub capability: Version,
    /// The CUDA version that the driver supports.
    pub driver: Version,
}

impl Target {
    /// A GPU that `warpline check` simulates.
    pub fn simulated(capability: Version) -> Self {
        Self { capability, driver: STAND_IN }
    }

    pub(super) fn is_simulated(self) -> bool {
        self.driver == STAND_IN
    }

    /// Whether its driver, or its device, is too old for the tools of CUDA 13.
    pub(super) fn needs_cuda_12(self) -> bool {
        self.driver.major() < 13 || self.capability < Version::new(7, 5)
    }

    /// Whether the tools of this release know the device's architecture.
    pub(super) fn is_known_to(self, release: Version) -> bool {
        let first = match (self.capability.major(), self.capability.minor()) {
            (..7, _) | (7, ..5) => return release.major() == 12,
            (8, 8) | (11, 0) => Version::new(13, 0),
            (..=9, _) => OLDEST_CUDA,
            (10, 0 | 1) | (12, 0) => Version::new(12, 8),
            (10, 3) | (12, 1) => Version::new(12, 9),
            _ => Version::new(13, 1),
        };
        release >= first
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "compute capability {}", self.capability)?;
        match self.driver {
            ANY_DRIVER => Ok(()),
            STAND_IN => f.write_str(" that is simulated, and takes only PTX"),
            driver => write!(f, " with a driver for CUDA {driver}"),
        }
    }
}

/// Whether machine code for one compute capability runs on a device of another. It does on later
/// devices of its generation, unless either is a Tegra: see "Binary Compatibility" in NVIDIA's
/// programming guide.
pub(super) fn machine_code_runs_on(code: Version, device: Version) -> bool {
    const TEGRA: [(u16, u16); 6] = [(5, 3), (6, 2), (7, 2), (8, 7), (8, 8), (10, 1)];
    let is_tegra = |it: Version| TEGRA.contains(&(it.major(), it.minor()));
    code == device
        || (code < device && code.major() == device.major() && !is_tegra(code) && !is_tegra(device))
}

/// The oldest release of CUDA that reads this PTX, going by its `.version`.
pub(super) fn release_for_ptx(ptx: &[u8]) -> Option<Version> {
    let version = crate::image::ptx_version(ptx)?;
    Some(match (version.major(), version.minor()) {
        (..8, _) => OLDEST_CUDA,
        // CUDA 12.6 brought no new version.
        (8, minor) => Version::new(12, minor.saturating_add((minor > 5).into())),
        (major, minor) => Version::new(major.saturating_add(4), minor),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pairs are from the release notes of the PTX ISA.
    #[test]
    fn each_version_of_ptx_has_the_release_that_brought_it() {
        for (version, release) in
            [("7.8", "12.0"), ("8.0", "12.0"), ("8.5", "12.5"), ("8.7", "12.8"), ("9.0", "13.0")]
        {
            let ptx = format!("// .version 1.0\n/**/ .version {version}\n.target sm_80");
            assert_eq!(release_for_ptx(ptx.as_bytes()), release.parse().ok());
        }
        assert_eq!(release_for_ptx(b".version"), None);
    }
}
