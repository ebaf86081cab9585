//! When a kernel gets native code.
//!
//! Workers count the time that they interpret it. After a little, a background thread writes the code and
//! looks for it in the cache. After a fraction of what compiling would take, another compiles it.
//! Workers change over at their next block, so no launch waits.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use warpline_sys::sync::Mutex;
use warpline_types::{Result, bail};

use super::build::{Draft, Native, vector_bytes};
use super::fixed::Setting;
use crate::ptx::Function;
use crate::ptx::code::Code;

/// The nanoseconds after which the code is written.
const WARM: u64 = 2_000_000;
/// The nanoseconds after which it is compiled, for each byte of its text.
const HOT_PER_BYTE: u64 = 1000;
/// A kernel is interpreted for any further sizes of block.
const MAX_SIZES: usize = 64;

/// When kernels get native code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// When they have run for long enough.
    Hot,
    /// They are always interpreted.
    Never,
    /// At their first launch, which waits for that, and fails if the compiler does.
    Always,
}

/// What a user may choose about native code.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// See [`When`].
    pub when: When,
    /// It uses no wider vectors.
    pub max_vector_bits: usize,
}

impl Policy {
    /// The one that the variables give.
    ///
    /// # Errors
    /// `InvalidInput` for a value that they cannot have.
    pub fn current() -> Result<Self> {
        fn choice<T: Copy>(variable: &str, choices: [(&str, T); 3]) -> Result<T> {
            let value = std::env::var_os(variable)
                .filter(|it| !it.is_empty())
                .unwrap_or(choices[0].0.into());
            let Some(found) = choices.iter().find(|it| value.eq_ignore_ascii_case(it.0)) else {
                let [a, b, c] = choices.map(|it| it.0);
                bail!(InvalidInput, "{variable} must be `{a}`, `{b}` or `{c}`, not {value:?}");
            };
            Ok(found.1)
        }
        Ok(Self {
            when: choice(
                "WARPLINE_NATIVE",
                [("auto", When::Hot), ("never", When::Never), ("always", When::Always)],
            )?,
            max_vector_bits: choice(
                "WARPLINE_VECTOR_BITS",
                [("512", 512), ("256", 256), ("128", 128)],
            )?,
        })
    }

    /// The size of the vectors that native code has here, unless there is none.
    pub fn vector_bits(self) -> Option<usize> {
        let bits = vector_bytes().filter(|_| self.when != When::Never && !cfg!(fuzzing))? * 8;
        Some(bits.min(self.max_vector_bits))
    }
}

/// What a kernel has for each size of block.
pub struct Tiers {
    pub policy: Policy,
    all: Mutex<Vec<Arc<Tier>>>,
    /// The blocks that have ended in native code, and those that the interpreter has taken over.
    pub counts: [AtomicU64; 2],
}

pub struct Tier {
    codes: Arc<[Result<Code>]>,
    setting: Setting,
    /// The nanoseconds that it has been interpreted, and those at which the next stage is due.
    heat: AtomicU64,
    due: AtomicU64,
    /// There between the two stages.
    draft: Mutex<Option<Draft>>,
    native: OnceLock<Result<Native>>,
}

impl Tiers {
    pub fn new(policy: Policy) -> Self {
        Self { policy, all: Mutex::new(Vec::new()), counts: Default::default() }
    }

    /// The one for a launch, unless that is sure to be interpreted.
    pub fn of(function: &Function, threads: [u32; 3]) -> Result<Option<Arc<Tier>>> {
        let Self { policy, all, .. } = &function.tiers;
        let Some(bits) = policy.vector_bits() else { return Ok(None) };
        let mut all = all.lock();
        let index = all.iter().position(|it| it.setting.threads == threads).unwrap_or(all.len());
        if index == all.len() && index < MAX_SIZES {
            let setting = Setting::new(function, threads, bits / 8);
            let (codes, heat, due) =
                (Arc::clone(&function.codes), AtomicU64::new(0), AtomicU64::new(WARM));
            all.push(Arc::new(Tier {
                codes,
                setting,
                heat,
                due,
                draft: Mutex::new(None),
                native: OnceLock::new(),
            }));
        }
        let Some(tier) = all.get(index).cloned() else { return Ok(None) };
        drop(all);
        if policy.when == When::Always {
            tier.due.store(u64::MAX, Relaxed);
            let built = tier.native.get_or_init(|| {
                let draft = Draft::new(&tier.codes, &tier.setting)?;
                draft.find().map_or_else(|| draft.compile(), Ok)
            });
            if let Err(error) = built
                && error.kind() != warpline_types::ErrorKind::Unsupported
            {
                return Err(error.clone().about(&function.signature.name));
            }
        }
        Ok(Some(tier))
    }
}

impl Tier {
    #[inline]
    pub fn native(&self) -> Option<&Native> {
        self.native.get()?.as_ref().ok()
    }

    /// Whether it may yet get native code.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.native.get().is_none()
    }

    /// Counts time for which it has been interpreted.
    pub fn warm(self: &Arc<Self>, time: Duration) {
        static WRITER: LazyLock<Queue> = LazyLock::new(|| Queue::new(Tier::write));
        static COMPILER: LazyLock<Queue> = LazyLock::new(|| Queue::new(Tier::compile));
        let nanoseconds = time.as_nanos() as u64;
        let (heat, due) =
            (self.heat.fetch_add(nanoseconds, Relaxed) + nanoseconds, self.due.load(Relaxed));
        if heat >= due && self.due.compare_exchange(due, u64::MAX, Relaxed, Relaxed).is_ok() {
            let queue = if self.draft.lock().is_some() { &COMPILER } else { &WRITER };
            // Without its thread, kernels only take longer.
            let _ = queue.0.send(Arc::downgrade(self));
        }
    }

    fn write(self: &Arc<Self>) {
        match Draft::new(&self.codes, &self.setting).map(|draft| (draft.find(), draft)) {
            Ok((None, draft)) => {
                let due = HOT_PER_BYTE * draft.bytes() as u64;
                *self.draft.lock() = Some(draft);
                self.due.store(due, Relaxed);
                self.warm(Duration::ZERO);
            }
            Ok((Some(native), _)) => drop(self.native.set(Ok(native))),
            Err(error) => drop(self.native.set(Err(error))),
        }
    }

    fn compile(self: &Arc<Self>) {
        let Some(draft) = self.draft.lock().take() else { return };
        drop(self.native.set(draft.compile()));
    }
}

/// A thread that takes kernels through one stage, unless they have been dropped.
struct Queue(Sender<Weak<Tier>>);

impl Queue {
    fn new(stage: fn(&Arc<Tier>)) -> Self {
        let (sender, tiers) = channel::<Weak<Tier>>();
        let work = move || tiers.iter().filter_map(|it| it.upgrade()).for_each(|it| stage(&it));
        drop(std::thread::Builder::new().name("warpline-native".into()).spawn(work));
        Self(sender)
    }
}
