//! CUDA's error codes. The driver and the runtime give the same number to the same error.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

pub type Result<T = (), E = Code> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

/// A code, and words for its cause if there are any.
#[derive(Clone)]
pub struct Refusal(pub Code, pub String);

impl From<Code> for Refusal {
    fn from(code: Code) -> Self {
        Self(code, String::new())
    }
}

impl Code {
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_INITIALIZED: Self = Self(3);
    pub const INVALID_CONFIGURATION: Self = Self(9);
    pub const INVALID_PITCH: Self = Self(12);
    pub const INVALID_SYMBOL: Self = Self(13);
    pub const INVALID_CHANNEL: Self = Self(20);
    pub const INVALID_DIRECTION: Self = Self(21);
    pub const INVALID_FILTER: Self = Self(26);
    pub const INVALID_NORM: Self = Self(27);
    pub const MISSING_CONFIGURATION: Self = Self(52);
    pub const INVALID_FUNCTION: Self = Self(98);
    pub const INVALID_DEVICE: Self = Self(101);
    pub const INVALID_IMAGE: Self = Self(200);
    pub const INVALID_CONTEXT: Self = Self(201);
    pub const NO_BINARY: Self = Self(209);
    pub const PEER_ACCESS_UNSUPPORTED: Self = Self(217);
    pub const INVALID_PTX: Self = Self(218);
    pub const FILE_NOT_FOUND: Self = Self(301);
    pub const OPERATING_SYSTEM: Self = Self(304);
    pub const INVALID_HANDLE: Self = Self(400);
    pub const ILLEGAL_STATE: Self = Self(401);
    pub const NOT_FOUND: Self = Self(500);
    pub const NOT_READY: Self = Self(600);
    pub const ILLEGAL_ADDRESS: Self = Self(700);
    pub const LAUNCH_TIMEOUT: Self = Self(702);
    pub const PEER_ALREADY_ENABLED: Self = Self(704);
    pub const PEER_NOT_ENABLED: Self = Self(705);
    pub const CONTEXT_IS_DESTROYED: Self = Self(709);
    pub const ASSERT: Self = Self(710);
    pub const ALREADY_REGISTERED: Self = Self(712);
    pub const NOT_REGISTERED: Self = Self(713);
    pub const MISALIGNED_ADDRESS: Self = Self(716);
    pub const INVALID_PC: Self = Self(718);
    pub const LAUNCH_FAILED: Self = Self(719);
    pub const COOPERATIVE_TOO_LARGE: Self = Self(720);
    pub const NOT_PERMITTED: Self = Self(800);
    pub const NOT_SUPPORTED: Self = Self(801);
    pub const CAPTURE_UNSUPPORTED: Self = Self(900);
    pub const CAPTURE_INVALIDATED: Self = Self(901);
    pub const CAPTURE_MERGE: Self = Self(902);
    pub const CAPTURE_UNMATCHED: Self = Self(903);
    pub const CAPTURE_UNJOINED: Self = Self(904);
    pub const CAPTURE_ISOLATION: Self = Self(905);
    pub const CAPTURE_IMPLICIT: Self = Self(906);
    pub const CAPTURED_EVENT: Self = Self(907);
    pub const CAPTURE_WRONG_THREAD: Self = Self(908);
    pub const UPDATE_FAILURE: Self = Self(910);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);
    pub const UNKNOWN: Self = Self(999);

    /// Fails with this code unless something holds.
    pub fn unless(self, holds: bool) -> Result {
        if holds { Ok(()) } else { Err(self) }
    }

    /// The driver has one code for what the runtime tells apart.
    pub fn of_driver(self) -> Self {
        match self {
            Self::INVALID_FUNCTION => Self::INVALID_HANDLE,
            Self(9..100) => Self::INVALID_VALUE,
            _ => self,
        }
    }

    /// Its name in the runtime's header or the driver's, and that name as words.
    pub fn texts(self, is_runtime: bool) -> Option<[&'static CStr; 2]> {
        static ALL: LazyLock<HashMap<(i32, bool), [CString; 2]>> = LazyLock::new(|| {
            let entry = |line: &str| {
                let (code, name) = line.split_once(' ')?;
                let texts = [CString::new(name).ok()?, CString::new(words(name)).ok()?];
                Some(((code.parse().ok()?, name.starts_with("cuda")), texts))
            };
            include_str!("../names/codes.txt").lines().filter_map(entry).collect()
        });
        ALL.get(&(self.0, is_runtime)).map(|[name, words]| [&**name, words])
    }
}

fn words(name: &str) -> String {
    match (name.strip_prefix("cudaError"), name.strip_prefix("CUDA_ERROR_")) {
        (Some("MemoryAllocation"), _) => "out of memory".to_owned(),
        (Some(name), _) => {
            let is_one_word = |a: &u8, b: &u8| a.is_ascii_uppercase() || !b.is_ascii_uppercase();
            let words = name.as_bytes().chunk_by(is_one_word).map(String::from_utf8_lossy);
            Vec::from_iter(words).join(" ").to_lowercase()
        }
        (_, Some(name)) => name.replace('_', " ").to_lowercase(),
        _ => "no error".to_owned(),
    }
}

/// Fails with "invalid value" unless something holds.
pub fn require(holds: bool) -> Result {
    Code::INVALID_VALUE.unless(holds)
}
