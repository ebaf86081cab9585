//! The driver library.

use std::ops::Deref;
use std::sync::OnceLock;

use warpline_compile::nvidia::OLDEST_CUDA;
use warpline_sys::bindings::cuda::Functions;
use warpline_sys::finder::{self, VendorLibrary};
use warpline_sys::library::Library;
use warpline_types::{Error, Result, Version, bail, error};

const WANTED: VendorLibrary = VendorLibrary::new(
    "the CUDA driver",
    "WARPLINE_CUDA_LIBRARY",
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] },
    "It comes with NVIDIA's GPU driver, not with the CUDA toolkit.",
);

/// As `call`, for a function that returns a value through its first parameter.
macro_rules! query {
    ($driver:expr, $name:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut value = Default::default();
        warpline_sys::call!($driver, $name(&mut value $(, $argument)*)).map(|()| value)
    }};
}

pub(super) use query;
pub(super) use warpline_sys::{call, status};

pub(crate) struct Driver {
    library: Library<Functions>,
    /// The newest CUDA that it supports.
    pub version: Version,
    /// Whether it is that of `warpline check`.
    pub is_stand_in: bool,
}

impl Driver {
    /// The initialised driver.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::open).as_ref().map_err(Error::clone)
    }

    fn open() -> Result<Self> {
        let found = finder::open(&WANTED)?;
        // SAFETY: this is the driver, and a function of that name is the stand-in's.
        let (attach, library) = unsafe {
            (found.library.get::<extern "C" fn()>("warpline_attach"), Library::new(found)?)
        };
        let is_stand_in = attach.map(|attach| attach()).is_ok();
        let mut driver = Self { library, version: Version::new(0, 0), is_stand_in };
        // SAFETY: both calls are allowed at any time.
        let (version, started) =
            unsafe { (query!(driver, cuDriverGetVersion(_)), call!(driver, cuInit(0))) };
        started.map_err(|error| {
            let unavailable =
                error!(Unavailable, "{} does not start: {error}", driver.path.display());
            error.driver_code().into_iter().fold(unavailable, Error::with_driver_code)
        })?;
        let version: i32 = version?;
        driver.version = Version::new((version / 1000) as u16, (version % 1000 / 10) as u16);
        if driver.version < OLDEST_CUDA {
            bail!(
                Unavailable,
                "{} is for CUDA {}, and warpline needs a driver for CUDA {OLDEST_CUDA} or later. \
                 Install NVIDIA's driver 525 or later.",
                driver.path.display(),
                driver.version
            );
        }
        driver.library.release = Some(format!("CUDA {}", driver.version));
        Ok(driver)
    }

    /// Refuses what an older driver has the function for, but cannot do.
    pub fn require(&self, needed: Version, what: &str) -> Result<()> {
        let (path, version) = (self.path.display(), self.version);
        if version < needed {
            return Err(error!(
                Unsupported,
                "{what} needs a driver for CUDA {needed}, but {path} is for CUDA {version}"
            ));
        }
        Ok(())
    }
}

impl Deref for Driver {
    type Target = Library<Functions>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.library
    }
}

/// A driver's handle, which any thread may use.
pub(crate) struct Handle<T>(pub *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Handle<T> {
    /// The pointer. A closure that calls this takes the handle, and not just the pointer.
    pub fn get(&self) -> *mut T {
        self.0
    }
}

// SAFETY: the driver API is thread-safe, and the runtime serialises the use of each graph.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// The text in a buffer that the driver has filled.
pub(crate) fn text_in(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default())
        .trim()
        .to_owned()
}
