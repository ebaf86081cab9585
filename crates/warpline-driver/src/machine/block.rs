//! One allocation, of any kind.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpline_cpu::check::unwritten;
use warpline_cpu::ptx::Program;
use warpline_sys::sync::Mutex;

use super::addresses::Pages;
use super::advice::Advice;
use super::context::Context;
use super::pool::{Access, Pool};
use crate::call;
use crate::report::{self, Fault, Site};

/// The numbers of variables start here, so that those of allocations count the program's calls.
const FIRST_VARIABLE: u64 = 1 << 40;

pub enum Kind {
    Device,
    Pooled(Arc<Pool>),
    /// That of a graph's node. It comes and goes with each launch, and keeps its address.
    OfGraph,
    /// A run of mappings in reserved addresses.
    Mapped(Access),
    /// Another process's.
    Imported,
    Variable {
        name: String,
        is_constant: bool,
        _program: Arc<Program>,
    },
    Managed,
    Pinned,
    Registered,
}

/// What outlives an allocation.
#[derive(Clone)]
pub struct Label {
    pub number: u64,
    pub variable: Option<String>,
    pub addresses: Range<usize>,
    pub made: Site,
    /// Where it has been freed, though that may still be queued.
    pub freed: Option<Site>,
}

pub struct Block {
    pub kind: Kind,
    pub number: u64,
    pub address: usize,
    pub host: usize,
    pub bytes: usize,
    pub context: Arc<Context>,
    /// Those of the call that made it.
    pub flags: u32,
    pub call: &'static str,
    pub made: Site,
    pub pages: Option<Arc<Pages>>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// Where it has been freed, though that may still be queued.
    pub freed: Option<Site>,
    /// Whether the work that runs now must not use it.
    pub is_gone: bool,
    pub advice: Advice,
    /// What its pages are in, once other processes can open it.
    pub file: Option<File>,
    /// For another process's, the inode of that and how often it has been opened.
    pub opened: (u64, usize),
}

impl Label {
    /// Such as "byte 12 of allocation 3".
    pub fn byte(&self, address: usize) -> String {
        let offset = address.wrapping_sub(self.addresses.start) as isize;
        format!("byte {offset} of {}", self.name())
    }

    pub fn name(&self) -> String {
        self.variable.as_ref().map_or(format!("allocation {}", self.number), |it| format!("`{it}`"))
    }

    /// Where it was freed and made, with words for each.
    pub fn sites(&self) -> impl Iterator<Item = (&Site, String)> {
        let made = self.variable.is_none().then_some((&self.made, "made"));
        let sites = self.freed.iter().map(|site| (site, "freed")).chain(made);
        sites.map(|(site, verb)| (site, format!("{} was {verb} here", self.name())))
    }
}

impl Fault {
    /// Adds where an allocation was freed and made, if one is known.
    pub fn about(self, label: Option<&Label>) -> Self {
        let sites = label.into_iter().flat_map(Label::sites);
        sites.fold(self, |fault, (site, words)| fault.at(site, words))
    }
}

impl Block {
    /// One that owns no pages.
    pub fn new(context: &Arc<Context>, kind: Kind, addresses: Range<usize>, host: usize) -> Self {
        static NEXT: [AtomicU64; 2] = [AtomicU64::new(1), AtomicU64::new(FIRST_VARIABLE)];
        let is_variable = matches!(kind, Kind::Variable { .. });
        Self {
            kind,
            number: NEXT[usize::from(is_variable)].fetch_add(1, Relaxed),
            address: addresses.start,
            host,
            bytes: addresses.len(),
            context: Arc::clone(context),
            flags: 0,
            call: if is_variable { "a module" } else { call::name() },
            made: if is_variable { Site::default() } else { Site::here() },
            pages: None,
            state: Mutex::default(),
        }
    }

    pub fn label(&self) -> Label {
        let (number, addresses) = (self.number, self.address..self.address + self.bytes);
        let variable = match &self.kind {
            Kind::Variable { name, .. } => Some(name.clone()),
            _ => None,
        };
        let freed = self.state.lock().freed.clone();
        Label { number, variable, addresses, made: self.made.clone(), freed }
    }

    pub fn on_host(&self) -> Range<usize> {
        self.host..self.host + self.bytes
    }

    pub fn device(&self) -> usize {
        if let Kind::Pooled(pool) = &self.kind { pool.device } else { self.context.device }
    }

    /// Whether the host may use it directly.
    pub fn is_hosts(&self) -> bool {
        matches!(self.kind, Kind::Managed | Kind::Pinned | Kind::Registered)
    }

    /// Whether the host, or another process, may change it at any time.
    pub fn is_open(&self) -> bool {
        self.is_hosts() || matches!(self.kind, Kind::Imported) || self.state.lock().file.is_some()
    }

    /// Whether a context's kernels may write it, if they can reach it.
    pub fn access_from(&self, context: &Context) -> Option<bool> {
        match &self.kind {
            _ if self.state.lock().is_gone => None,
            Kind::Pooled(pool) => pool.state.lock().access[context.device],
            Kind::Mapped(access) => access[context.device],
            Kind::Variable { is_constant, .. } => Some(!is_constant),
            Kind::Registered => Some(self.flags & 8 == 0),
            Kind::Managed | Kind::Pinned | Kind::Imported | Kind::OfGraph => Some(true),
            Kind::Device => {
                let own = self.context.serial;
                (own == context.serial || context.settings.lock().peers.contains(&own))
                    .then_some(true)
            }
        }
    }

    /// Makes it usable, with nothing written yet.
    pub fn begin(&self) {
        self.state.lock().is_gone = false;
        if report::is_checked()
            && matches!(self.kind, Kind::Device | Kind::Pooled(_) | Kind::OfGraph)
        {
            unwritten::Allocation::new(self.on_host()).begin();
        }
    }
}
