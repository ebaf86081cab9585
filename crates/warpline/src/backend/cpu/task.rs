//! A queue's commands in a form that owns their operands, and how each is carried out.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use warpline_cpu::check::unwritten::{self, Allocation};
use warpline_cpu::launch::{Argument, Shape, View};
use warpline_cpu::ptx;
use warpline_sys::workers;
use warpline_types::{Result, bail, error};

use super::queue::Point;
use crate::hal::{Command, Launch, Pitched, RawArgument, Region, Reporter, downcast};

/// The tasks that a batch has room for from the start.
const CAPACITY: usize = 1024;

/// A full queue fits a batch this many times as large. Only one that was held grows beyond that.
const KEPT_CAPACITIES: usize = 8;

/// The part of a large copy or fill that one worker takes at a time.
const PIECE_BYTES: usize = 2 << 20;

pub(super) enum Task {
    Launch(Launched),
    Copy { from: usize, to: usize, bytes: usize },
    CopyPitched { from: [usize; 3], to: [usize; 3], extent: [usize; 3] },
    Fill { to: usize, bytes: usize, word: [u8; 4] },
    Allocate(Allocation),
    Wait(Point),
    Call(Box<dyn FnOnce() + Send>),
    Stamp(Arc<OnceLock<Instant>>),
}

enum Function {
    Cxx(NonNull<warpline_cpu::Function>),
    Ptx(NonNull<ptx::Function>),
}

pub(super) struct Launched {
    function: Function,
    shape: Shape,
    /// Its part of the batch's arguments.
    arguments: Range<usize>,
    ticket: u64,
}

// SAFETY: either engine's function is `Sync`, and outlives the launch.
unsafe impl Send for Launched {}

pub(super) struct Batch {
    tasks: Vec<Task>,
    arguments: Vec<Argument>,
    /// The bytes of the arguments that are passed by value.
    values: Vec<u8>,
}

impl Batch {
    pub fn new() -> Self {
        Self {
            tasks: Vec::with_capacity(CAPACITY),
            arguments: Vec::with_capacity(8 * CAPACITY),
            values: Vec::with_capacity(64 * CAPACITY),
        }
    }

    pub fn push(&mut self, task: Task) {
        self.tasks.push(task);
    }

    pub fn add(&mut self, command: &Command<'_>, ticket: u64) -> Result<()> {
        let side = |side: Pitched| address(side.region).map(|start| [start, side.row, side.plane]);
        let task = match *command {
            Command::Launch(launch) => Task::Launch(self.own(&launch, ticket)?),
            Command::Copy { from, to } => {
                Task::Copy { from: address(from)?, to: address(to)?, bytes: from.bytes }
            }
            Command::CopyPitched { from, to, extent } => {
                Task::CopyPitched { from: side(from)?, to: side(to)?, extent }
            }
            Command::Fill { to, pattern } => {
                let word = std::array::from_fn(|index| pattern[index % pattern.len()]);
                Task::Fill { to: address(to)?, bytes: to.bytes, word }
            }
            _ => {
                bail!(Unsupported, "the CPU device cannot run a command that is meant for a driver")
            }
        };
        self.push(task);
        Ok(())
    }

    fn own(&mut self, launch: &Launch<'_>, ticket: u64) -> Result<Launched> {
        let function = match (launch.function as &dyn std::any::Any).downcast_ref::<ptx::Function>()
        {
            Some(function) => Function::Ptx(function.into()),
            None => Function::Cxx(downcast::<warpline_cpu::Function>(launch.function)?.into()),
        };
        let view = |region: Region, writable| View {
            address: address(region).unwrap_or(0),
            bytes: region.bytes,
            writable,
        };
        let first = self.arguments.len();
        for argument in launch.arguments {
            self.arguments.push(match *argument {
                RawArgument::Value(bytes) => {
                    self.values.extend_from_slice(bytes);
                    Argument::Value(self.values.len() - bytes.len()..self.values.len())
                }
                RawArgument::Memory { region, writable } => Argument::View(view(region, writable)),
                RawArgument::Address(address) => Argument::Address(address as usize),
                RawArgument::Local(_) => {
                    bail!(Unsupported, "only OpenCL kernels take `__local` parameters")
                }
            });
        }
        let extra = launch.extra.iter().map(|&(region, writable)| view(region, writable));
        self.arguments.extend(extra.map(Argument::Extra));
        let shape = Shape {
            blocks: launch.blocks.map(|count| count as u32),
            threads: launch.threads.map(|count| count as u32),
            shared_bytes: launch.shared_bytes,
            cooperative: launch.cooperative,
            cluster: launch.cluster.map(|size| size.map(u32::from)),
        };
        Ok(Launched { function, shape, arguments: first..self.arguments.len(), ticket })
    }

    /// Carries out the tasks in order, calls `completed` after each, and leaves the batch empty.
    ///
    /// # Safety
    /// The commands were valid for `Queue::enqueue`.
    pub unsafe fn run(&mut self, report: &Reporter, completed: impl Fn()) {
        for task in self.tasks.drain(..) {
            match task {
                Task::Launch(Launched { function, shape, arguments, ticket }) => {
                    let arguments = &self.arguments[arguments];
                    // SAFETY: the caller's promise.
                    let outcome = unsafe {
                        match function {
                            Function::Cxx(it) => {
                                warpline_cpu::launch(it.as_ref(), shape, arguments, &self.values)
                            }
                            Function::Ptx(it) => {
                                ptx::launch(it.as_ref(), shape, arguments, &self.values)
                            }
                        }
                    };
                    outcome.unwrap_or_else(|error| report.failed(ticket, error));
                }
                Task::Copy { from, to, bytes } => in_pieces(bytes, |offset, bytes| {
                    // SAFETY: the piece lies in both regions, which do not overlap.
                    unsafe { copy(from + offset, to + offset, bytes) }
                }),
                Task::CopyPitched { from, to, extent: [bytes, rows, planes] } => {
                    for (plane, row) in (0..planes).flat_map(|z| (0..rows).map(move |y| (z, y))) {
                        let at = |side: [usize; 3]| side[0] + row * side[1] + plane * side[2];
                        // SAFETY: the row lies in both regions, which do not overlap.
                        unsafe { copy(at(from), at(to), bytes) }
                    }
                }
                Task::Fill { to, bytes, word } => in_pieces(bytes, |offset, bytes| {
                    // SAFETY: the piece lies in the region, and starts with a whole pattern.
                    unsafe { fill(to + offset, bytes, word) }
                }),
                Task::Allocate(allocation) => allocation.begin(),
                Task::Wait(point) => point.wait(),
                Task::Call(task) => task(),
                Task::Stamp(time) => drop(time.set(Instant::now())),
            }
            completed();
        }
        self.arguments.clear();
        self.values.clear();
        if self.tasks.capacity() > KEPT_CAPACITIES * CAPACITY {
            *self = Self::new();
        }
    }
}

pub(super) fn address(region: Region) -> Result<usize> {
    let address = region.address().map(|address| address as usize);
    let address = region.host().map(|host| host as usize).or(address);
    address.ok_or_else(|| error!(WrongDevice, "the memory has no address on the host"))
}

/// Calls `work` with the offset and size of each piece, on all cores if there are several pieces.
fn in_pieces(bytes: usize, work: impl Fn(usize, usize) + Sync) {
    let pieces = workers::Range::new(bytes.div_ceil(PIECE_BYTES) as u64);
    workers::share(pieces.useful_workers(), &|| {
        while let Some(taken) = pieces.take() {
            let [start, end] = [taken.start, taken.end].map(|piece| piece as usize * PIECE_BYTES);
            work(start, end.min(bytes) - start);
        }
    });
}

/// # Safety
/// As `ptr::copy_nonoverlapping`.
unsafe fn copy(from: usize, to: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) }
    unwritten::copy(from, to, bytes);
}

/// # Safety
/// The range is writable.
unsafe fn fill(to: usize, bytes: usize, word: [u8; 4]) {
    const TILE_BYTES: usize = 4096;
    unwritten::set(to..to + bytes, false);
    if word == [word[0]; 4] {
        // SAFETY: the caller's promise.
        return unsafe { std::ptr::write_bytes(to as *mut u8, word[0], bytes) };
    }
    let tile = [word; TILE_BYTES / 4];
    for offset in (0..bytes).step_by(TILE_BYTES) {
        // SAFETY: this stays within the tile and the range.
        unsafe { copy(tile.as_ptr() as usize, to + offset, TILE_BYTES.min(bytes - offset)) }
    }
}
