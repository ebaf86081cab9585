//! Contexts, and which one each thread has.
//!
//! A device's primary context keeps its handle when it is reset, but is a new [`Context`] then.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use warpline_sys::sync::Mutex;

use super::handles::{self, Object, object};
use super::stream::Streams;
use super::{array, capture, memory, module};
use crate::call;
use crate::code::{Code, Result};
use crate::protocol::MAX_DEVICES;

/// The handle of the first device's primary context. The others follow it.
const PRIMARY: usize = 0x4fff_ffff_0000;
/// The index of the size of the heap among the limits.
pub const HEAP_LIMIT: usize = 2;

pub struct Context {
    pub handle: usize,
    /// No other has had it.
    pub serial: usize,
    pub device: usize,
    pub settings: Mutex<Settings>,
    pub streams: Mutex<Streams>,
    /// The code that every call gives from now on, or 0.
    failure: AtomicI32,
}

object!(Context, "context", INVALID_CONTEXT);

pub struct Settings {
    pub flags: u32,
    /// By the numbers of `CUlimit`.
    pub limits: [usize; 7],
    pub cache_config: u32,
    /// The serials of the contexts whose memory its kernels can reach.
    pub peers: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Primary {
    pub flags: u32,
    retained: usize,
    /// Whether one of those is the runtime's.
    has_runtime: bool,
}

pub static PRIMARIES: Mutex<[Primary; MAX_DEVICES]> =
    Mutex::new([Primary { flags: 0, retained: 0, has_runtime: false }; MAX_DEVICES]);

thread_local! {
    /// It is never dropped, as a program's static objects call CUDA after the thread's have gone.
    pub static STACK: ManuallyDrop<RefCell<Vec<usize>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub fn primary_handle(device: usize) -> usize {
    PRIMARY + 16 * device
}

/// The device whose primary context has this handle.
pub fn primary_device(handle: usize) -> Option<usize> {
    Some(handle.wrapping_sub(PRIMARY) / 16).filter(|&device| device < MAX_DEVICES)
}

pub fn current_handle() -> Option<usize> {
    STACK.with(|stack| stack.borrow().last().copied())
}

/// Replaces the top of the thread's stack, or removes it if the handle is null.
pub fn make_current(handle: usize) {
    STACK.with(|stack| {
        let mut stack = stack.borrow_mut();
        stack.pop();
        stack.extend(Some(handle).filter(|&handle| handle != 0));
    });
}

/// The runtime's device, which needs no context yet.
pub fn current_device() -> usize {
    let device = |handle| Some(Context::handles().find(handle)?.device);
    current_handle().and_then(|it| primary_device(it).or_else(|| device(it))).unwrap_or(0)
}

impl Context {
    pub fn create(device: usize, flags: u32) -> Arc<Self> {
        Self::with_handle(handles::fresh(), device, flags)
    }

    fn with_handle(handle: usize, device: usize, flags: u32) -> Arc<Self> {
        let context = Self::unlisted(handle, device, flags);
        Self::handles().insert(handle, Arc::clone(&context));
        context
    }

    /// One that no handle leads to.
    pub fn unlisted(handle: usize, device: usize, flags: u32) -> Arc<Self> {
        let limits = [1024, 8_650_752, 8 << 20, 0, 2048, 64, 0];
        Arc::new(Self {
            handle,
            serial: handles::fresh(),
            device,
            settings: Mutex::new(Settings { flags, limits, cache_config: 0, peers: Vec::new() }),
            streams: Mutex::default(),
            failure: AtomicI32::new(0),
        })
    }

    /// A device's primary context. The runtime counts as one user, however often it asks.
    pub fn retain(device: usize) -> Arc<Self> {
        let (primary, handle) = (&mut PRIMARIES.lock()[device], primary_handle(device));
        if !call::is_runtime() || !std::mem::replace(&mut primary.has_runtime, true) {
            primary.retained += 1;
        }
        let known = Self::handles().find(handle);
        known.unwrap_or_else(|| Self::with_handle(handle, device, primary.flags))
    }

    pub fn release(device: usize) -> Result {
        let mut primaries = PRIMARIES.lock();
        let retained = primaries[device].retained.checked_sub(1).ok_or(Code::INVALID_CONTEXT)?;
        primaries[device].retained = retained;
        primaries[device].has_runtime &= retained > 0;
        drop(primaries);
        if retained == 0 {
            Self::reset(device);
        }
        Ok(())
    }

    pub fn reset(device: usize) {
        PRIMARIES.lock()[device].flags = 0;
        Self::handles().forget(primary_handle(device)).inspect(|context| context.end());
    }

    /// Frees all that it owns, once its handle is gone.
    pub fn end(self: &Arc<Self>) {
        self.wait();
        self.failure.store(Code::CONTEXT_IS_DESTROYED.0, SeqCst);
        *self.streams.lock() = Streams::default();
        module::end_context(self);
        array::end_context(self);
        memory::end_context(self);
    }

    /// The calling thread's, even if it has failed. The runtime makes one if there is none.
    pub fn current_as_it_is() -> Result<Arc<Self>> {
        let handle = current_handle();
        match handle.map_or(Some(0), primary_device).filter(|_| call::is_runtime()) {
            Some(device) => {
                make_current(primary_handle(device));
                Ok(Self::retain(device))
            }
            None => {
                let handle = handle.ok_or(Code::INVALID_CONTEXT)?;
                Self::handles().find(handle).ok_or(Code::CONTEXT_IS_DESTROYED)
            }
        }
    }

    pub fn current() -> Result<Arc<Self>> {
        Self::current_as_it_is().and_then(|context| context.health().map(|()| context))
    }

    /// The one with this handle, or the thread's if that is null.
    pub fn named(handle: usize) -> Result<Arc<Self>> {
        if handle == 0 { Self::current() } else { Self::handles().get(handle) }
    }

    pub fn health(&self) -> Result {
        let code = self.failure.load(SeqCst);
        Code(code).unless(code == 0)
    }

    pub fn fail(&self, code: Code) {
        let _ = self.failure.compare_exchange(0, code.0, SeqCst, SeqCst);
    }

    /// Waits for all of its streams.
    pub fn wait(&self) {
        let streams = self.streams.lock().all.clone();
        streams.iter().for_each(|stream| stream.wait());
    }

    pub fn synchronize(&self) -> Result {
        capture::forbid_in(self)?;
        self.wait();
        super::pool::trim_all();
        self.health()
    }

    pub fn enable_peer(&self, peer: &Self) -> Result {
        Code::PEER_ACCESS_UNSUPPORTED.unless(peer.device != self.device)?;
        let peers = &mut self.settings.lock().peers;
        Code::PEER_ALREADY_ENABLED.unless(!peers.contains(&peer.serial))?;
        peers.push(peer.serial);
        Ok(())
    }

    pub fn disable_peer(&self, peer: &Self) -> Result {
        // Kernels that are queued were launched with the access.
        super::schedule::settle();
        let peers = &mut self.settings.lock().peers;
        Code::PEER_NOT_ENABLED.unless(peers.contains(&peer.serial))?;
        peers.retain(|&serial| serial != peer.serial);
        Ok(())
    }
}
