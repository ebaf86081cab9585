//! What is made once and kept for the life of the process: kernels, handles and plans.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use warpline::{Device, Kernel, Module, Result, Source};

use crate::Float;
use crate::error::bail;

/// Locks a mutex whose contents are valid at every step.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Entry<V> = Arc<Mutex<Option<V>>>;

/// Values by key. Making one blocks only those who want the same key, and a failure is not kept.
pub(crate) struct Cache<K, V>(LazyLock<Mutex<HashMap<K, Entry<V>>>>);

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    pub fn get<Q>(&self, key: &Q, make: impl FnOnce() -> Result<V>) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = K> + ?Sized,
    {
        let mut entries = lock(&self.0);
        let entry = match entries.get(key) {
            Some(entry) => entry.clone(),
            None => entries.entry(key.to_owned()).or_default().clone(),
        };
        drop(entries);
        let mut value = lock(&entry);
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(make()?).clone()),
        }
    }
}

/// A device as a key for compiled code, which differs in checked mode.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target(Device, bool);

impl Target {
    pub fn of(device: &Device) -> Self {
        Self(device.clone(), device.is_checked())
    }
}

/// Refuses `f64` on a device that lacks it.
pub(crate) fn check_float<T: Float>(device: &Device) -> Result<()> {
    if size_of::<T>() == 8 && !device.summary().features.f64 {
        bail!(Unsupported, "{device} has no `f64` arithmetic");
    }
    Ok(())
}

/// A file of portable kernels over the type `real`, compiled at its first use for each device and
/// float type. It may include `common.h`.
pub(crate) struct KernelFile {
    name: &'static str,
    text: &'static str,
    header: Option<(&'static str, &'static str)>,
    modules: Cache<(Target, &'static str), Module>,
    kernels: Cache<(Target, &'static str, &'static str), Kernel>,
}

impl KernelFile {
    pub const fn new(name: &'static str, text: &'static str) -> Self {
        Self { name, text, header: None, modules: Cache::new(), kernels: Cache::new() }
    }

    /// Lets it include one more header, of this name and text.
    pub const fn with_header(mut self, header: (&'static str, &'static str)) -> Self {
        self.header = Some(header);
        self
    }

    pub fn kernel<T: Float>(&self, device: &Device, name: &'static str) -> Result<Kernel> {
        self.kernels.get(&(Target::of(device), T::C_NAME, name), || {
            let module = self.modules.get(&(Target::of(device), T::C_NAME), || {
                check_float::<T>(device)?;
                let source = Source::portable(self.text)
                    .with_name(self.name)
                    .with_header("common.h", include_str!("common.h"))
                    .with_define("real", T::C_NAME)
                    .with_define("REAL_BYTES", size_of::<T>());
                let header = self.header.into_iter();
                device.compile(header.fold(source, |all, (name, text)| all.with_header(name, text)))
            })?;
            module.kernel(name)
        })
    }
}
