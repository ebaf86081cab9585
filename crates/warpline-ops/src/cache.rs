//! What is costly to make and so is kept for the next call: kernels, handles and plans. Each cache
//! has a bound.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use warpline::{Checker, Device, Kernel, Module, Result, Source};

use crate::Float;
use crate::error::bail;
use crate::number::AnyFloat;

/// Locks a mutex whose contents are valid at every step.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The values that a cache keeps, unless it asks for another number. The manual states it.
const CAPACITY: usize = 256;

type Place<V> = Arc<Mutex<Option<V>>>;

struct Entry<V> {
    value: Place<V>,
    last_use: u64,
}

struct Entries<K, V> {
    by_key: HashMap<K, Entry<V>>,
    uses: u64,
}

/// Values by key. Making one blocks only those who want the same key, and a failure is not kept.
/// When it is full, a new key takes the place of the one that has gone unused for longest.
pub(crate) struct Cache<K, V> {
    entries: LazyLock<Mutex<Entries<K, V>>>,
    capacity: usize,
}

impl<K: Eq + Hash + Clone, V: Clone> Cache<K, V> {
    pub const fn new() -> Self {
        Self::with_capacity(CAPACITY)
    }

    pub const fn with_capacity(capacity: usize) -> Self {
        let entries = || Mutex::new(Entries { by_key: HashMap::new(), uses: 0 });
        Self { entries: LazyLock::new(entries), capacity }
    }

    pub fn get(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        // What is evicted drops outside the lock, since that may call a driver.
        let (entry, evicted) = lock(&self.entries).find_or_add(key, self.capacity);
        drop(evicted);
        let mut value = lock(&entry);
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(make()?).clone()),
        }
    }
}

impl<K: Eq + Hash + Clone, V> Entries<K, V> {
    /// The place for the key's value, and the entry that made room for it.
    fn find_or_add(&mut self, key: &K, capacity: usize) -> (Place<V>, Option<Entry<V>>) {
        self.uses += 1;
        if let Some(entry) = self.by_key.get_mut(key) {
            entry.last_use = self.uses;
            return (entry.value.clone(), None);
        }
        let mut evicted = None;
        if self.by_key.len() >= capacity {
            // The search takes far less time than making the new value.
            let oldest = self.by_key.iter().min_by_key(|(_, entry)| entry.last_use);
            evicted = oldest.map(|(key, _)| key.clone()).and_then(|key| self.by_key.remove(&key));
        }
        let value = Place::default();
        self.by_key.insert(key.clone(), Entry { value: value.clone(), last_use: self.uses });
        (value, evicted)
    }
}

/// A device as a key for compiled code, which differs for each checker and on the PTX engine.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Target(Device, Option<Result<Checker, ()>>, bool);

impl Target {
    pub fn of(device: &Device) -> Self {
        let checker = device.checker().map_err(drop).transpose();
        Self(device.clone(), checker, crate::strategy::interprets(device))
    }
}

/// Refuses `f64` on a device that lacks it.
pub(crate) fn check_float<T: AnyFloat>(device: &Device) -> Result<()> {
    if size_of::<T>() == 8 && !device.summary().features.f64 {
        bail!(Unsupported, "{device} has no `f64` arithmetic");
    }
    Ok(())
}

/// A file of portable kernels over the type `real`, compiled at its first use for each device and
/// float type. It may include `common.h` and `activation.h`.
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
                    .with_header("activation.h", include_str!("nn/common/activation.h"))
                    .with_define("real", T::C_NAME)
                    .with_define("REAL_BYTES", size_of::<T>());
                let header = self.header.into_iter();
                device.compile(header.fold(source, |all, (name, text)| all.with_header(name, text)))
            })?;
            module.kernel(name)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_the_value_that_has_gone_unused_for_longest() -> Result<()> {
        let cache = Cache::new();
        let get = |key: usize| cache.get(&key, || Ok(Arc::new(key))).map(|it| Arc::downgrade(&it));
        let mut made = Vec::new();
        for key in 0..10 * CAPACITY {
            made.push(get(key)?);
            assert!(get(0)?.ptr_eq(&made[0]), "a value in constant use was made again");
        }
        let alive: Vec<usize> = made.iter().filter_map(|it| it.upgrade().map(|it| *it)).collect();
        assert_eq!(alive, Vec::from_iter([0].into_iter().chain(9 * CAPACITY + 1..10 * CAPACITY)));
        assert_eq!(get(1)?.upgrade().as_deref(), Some(&1));
        Ok(())
    }
}
