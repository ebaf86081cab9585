//! The numbers by which a program knows objects. None is used twice, so a stale one is only an error.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpline_sys::sync::Mutex;
use warpline_types::FaultKind;

use crate::code::{Code, Result};
use crate::report::Fault;

/// No memory is ever there.
const FIRST: usize = 0x5000_0000_0000;
const STEP: usize = 16;

static NEXT: AtomicUsize = AtomicUsize::new(FIRST);

pub fn fresh() -> usize {
    NEXT.fetch_add(STEP, Relaxed)
}

/// The living objects of one kind.
pub struct Handles<T> {
    noun: &'static str,
    /// What a wrong handle gives.
    refusal: Code,
    all: Mutex<BTreeMap<usize, Arc<T>>>,
}

/// A kind of object that has handles.
pub trait Object: Sized + 'static {
    fn handles() -> &'static Handles<Self>;
}

/// `object!(Type, "noun", CODE)` gives a type its [`Handles`].
macro_rules! object {
    ($type:ty, $noun:literal, $code:ident) => {
        impl $crate::machine::handles::Object for $type {
            fn handles() -> &'static $crate::machine::handles::Handles<Self> {
                use $crate::machine::handles::Handles;
                static ALL: Handles<$type> = Handles::new($noun, $crate::code::Code::$code);
                &ALL
            }
        }
    };
}

pub(crate) use object;

impl<T> Handles<T> {
    pub const fn new(noun: &'static str, refusal: Code) -> Self {
        Self { noun, refusal, all: Mutex::new(BTreeMap::new()) }
    }

    pub fn add(&self, object: impl Into<Arc<T>>) -> usize {
        self.insert(fresh(), object.into())
    }

    pub fn insert(&self, handle: usize, object: Arc<T>) -> usize {
        self.all.lock().insert(handle, object);
        handle
    }

    pub fn find(&self, handle: usize) -> Option<Arc<T>> {
        self.all.lock().get(&handle).cloned()
    }

    pub fn get(&self, handle: usize) -> Result<Arc<T>> {
        self.find(handle).ok_or_else(|| {
            if (FIRST..NEXT.load(Relaxed)).contains(&handle) {
                let what = format!("the {} has been destroyed", self.noun);
                Fault::of_call(FaultKind::Freed, what).report();
            }
            self.refusal
        })
    }

    pub fn forget(&self, handle: usize) -> Option<Arc<T>> {
        self.all.lock().remove(&handle)
    }

    pub fn remove(&self, handle: usize) -> Result<Arc<T>> {
        self.forget(handle).map_or_else(|| self.get(handle), Ok)
    }

    pub fn list(&self) -> Vec<(usize, Arc<T>)> {
        self.all.lock().iter().map(|(&handle, object)| (handle, Arc::clone(object))).collect()
    }
}
