//! The registers that no instruction writes, for one size of block.

use std::ops::Range;

use warpline_ptx::{Origin, Special, WARP};

use super::flow::{Flow, Name};
use super::forms::{Affine, Form, Known};
use super::layout::{BLOCK_INDEX, PROCESSOR};
use crate::ptx::Function;

/// All besides a kernel's instructions that its native code depends on.
#[derive(Clone)]
pub struct Setting {
    pub threads: [u32; 3],
    /// The size of the processor's vectors.
    pub vector_bytes: usize,
    pub parameter_bytes: u64,
    pub dynamic_shared_offset: u64,
    /// The module's variables. They lie elsewhere in each process, so the code must not name them.
    pub storage: Range<usize>,
}

/// Where the code gets such a register.
pub enum Fixed {
    Constant,
    /// It is set for each launch.
    Given(Special),
    /// It is in this word of the state.
    Word(usize),
    /// The base for each warp.
    PerWarp(Vec<u64>),
    PerThread(Vec<u64>),
}

impl Setting {
    pub fn new(function: &Function, threads: [u32; 3], vector_bytes: usize) -> Self {
        Self {
            threads,
            vector_bytes,
            parameter_bytes: function.parameters().last().map_or(0, |it| it.end as u64),
            dynamic_shared_offset: function.kernel.dynamic_shared_offset(),
            storage: function.program.storage(),
        }
    }

    pub fn block_threads(&self) -> usize {
        self.threads.iter().product::<u32>() as usize
    }

    pub fn warps(&self) -> usize {
        self.block_threads().div_ceil(WARP)
    }

    /// The lanes of a warp that the code computes. A small block needs fewer than all.
    pub fn lanes(&self) -> usize {
        self.block_threads().next_multiple_of(self.piece(false)).min(WARP)
    }

    /// The lanes of one vector.
    pub fn piece(&self, is_wide: bool) -> usize {
        self.vector_bytes / (4 << u32::from(is_wide))
    }

    pub fn fixed(&self, flow: &Flow<'_>, name: Name) -> Option<(Form, Fixed)> {
        let variable = &flow.variables[name];
        let is_wide = variable.kind.is_wide;
        let constant = |value: u64| (Form::constant(is_wide, |_| value), Fixed::Constant);
        let given = |special| (Form::UNIFORM, Fixed::Given(special));
        let special = match variable.kind.origin {
            Origin::Written => return None,
            Origin::Constant(it) if self.storage.contains(&(it as usize)) => {
                return Some(given(Special::Variable(it, it)));
            }
            Origin::Constant(value) => return Some(constant(value)),
            Origin::Special(special) => special,
        };
        Some(match special {
            Special::ThreadIndex(axis) => {
                self.by_thread(is_wide, |thread| self.index(thread, axis))
            }
            Special::Lane => self.by_thread(is_wide, |thread| thread % WARP as u64),
            Special::Warp => self.by_thread(is_wide, |thread| thread / WARP as u64),
            Special::BlockSize(axis) => constant(self.threads[axis].into()),
            // Launches with clusters are interpreted.
            Special::BlockIndex(axis) | Special::ClusterIndex(axis) => {
                (Form::UNIFORM, Fixed::Word(BLOCK_INDEX + axis))
            }
            Special::Processor => (Form::UNIFORM, Fixed::Word(PROCESSOR)),
            Special::Shared(offset) => constant(offset.into()),
            Special::DynamicShared => constant(self.dynamic_shared_offset),
            Special::Local(offset) => {
                constant(flow.activations[variable.activation].local.start + u64::from(offset))
            }
            Special::Variable(address, generic) if address != generic => constant(address),
            special => given(special),
        })
    }

    /// Lanes that have no thread go on counting, on the last axis that has several.
    fn index(&self, thread: u64, axis: usize) -> u64 {
        let last = self.threads.iter().rposition(|&size| size > 1).unwrap_or(0);
        let index = thread / u64::from(self.threads[..axis].iter().product::<u32>());
        if axis == last { index } else { index % u64::from(self.threads[axis]) }
    }

    fn by_thread(&self, is_wide: bool, value: impl Fn(u64) -> u64) -> (Form, Fixed) {
        let all: Vec<_> = (0..(self.warps() * WARP) as u64).map(value).collect();
        let forms = all.chunks(WARP).map(|warp| Form::constant(is_wide, |lane| warp[lane]));
        match forms.reduce(|all, next| all.join(&next)) {
            Some(form @ Form::Affine(Affine { known: Known { bits: 64, .. }, .. })) => {
                (form, Fixed::Constant)
            }
            Some(form @ Form::Affine(_)) => {
                (form, Fixed::PerWarp(all.into_iter().step_by(WARP).collect()))
            }
            _ => (Form::Lanes, Fixed::PerThread(all)),
        }
    }
}
