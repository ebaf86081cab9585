//! A command is an [`Operation`] and the ranges that it uses. The same form is submitted at once,
//! or kept by a graph.

use std::any::Any;
use std::sync::Arc;

use super::ordering::Attempt;
use crate::array::ArrayTransfer;
use crate::backend::{Command, RawArgument, Region};
use crate::error::Result;
use crate::kernel::CheckedLaunch;
use crate::list::List;
use crate::memory::{PitchedShape, Span};

/// A range that a command reads or writes.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pub(crate) span: Span<'a>,
    pub(crate) writes: bool,
}

impl<'a> Use<'a> {
    #[inline]
    pub(crate) fn reading(span: Span<'a>) -> Self {
        Self { span, writes: false }
    }

    #[inline]
    pub(crate) fn writing(span: Span<'a>) -> Self {
        Self { span, writes: true }
    }

    /// Declares all of `uses` to the ordering.
    #[inline(always)]
    pub(crate) fn declare(uses: &[Self], attempt: &mut Attempt<'_>) -> Result<()> {
        for &Use { span, writes } in uses {
            if let Some(block) = span.block.filter(|_| span.bytes > 0) {
                attempt.uses(&block.tracker, block.access(span.start, span.bytes, writes))?;
            }
        }
        Ok(())
    }

    /// The positions of two uses that overlap, at least one of which writes.
    pub(crate) fn first_clash(uses: &[Self]) -> Option<(usize, usize)> {
        let pairs =
            (0..uses.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        pairs.into_iter().find(|&(a, b)| {
            (uses[a].writes || uses[b].writes) && uses[a].span.overlaps(&uses[b].span)
        })
    }
}

/// What a command does. A copy reads its first use and writes its second.
#[derive(Clone)]
pub(crate) enum Operation<'a> {
    Launch(CheckedLaunch<'a>),
    Copy,
    CopyPitched(PitchedShape),
    CopyArray(ArrayTransfer),
    /// Repeats the first `width` bytes of the pattern.
    Fill {
        pattern: [u8; 4],
        width: usize,
    },
    /// A vendor call that the back end has captured for a graph.
    Captured(Arc<dyn Any + Send + Sync>),
}

/// Room for the lists that a lowered launch points to.
#[derive(Default)]
pub(crate) struct Scratch<'a> {
    pub arguments: List<RawArgument<'a>, 32>,
    pub extra: List<(Region, bool), 4>,
}

impl Operation<'_> {
    pub fn into_owned(self) -> Operation<'static> {
        match self {
            Self::Launch(launch) => Operation::Launch(launch.into_owned()),
            Self::Copy => Operation::Copy,
            Self::CopyArray(transfer) => Operation::CopyArray(transfer),
            Self::CopyPitched(shape) => Operation::CopyPitched(shape),
            Self::Fill { pattern, width } => Operation::Fill { pattern, width },
            Self::Captured(captured) => Operation::Captured(captured),
        }
    }

    #[inline]
    pub fn launch(&self) -> Option<&CheckedLaunch<'_>> {
        match self {
            Self::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    /// Whether there is nothing for a driver to do.
    #[inline(always)]
    pub fn is_empty(&self, uses: &[Use<'_>]) -> bool {
        match self {
            Self::Launch(launch) => launch.shape.is_empty(),
            Self::Captured(_) => false,
            _ => uses.iter().any(|used| used.span.bytes == 0),
        }
    }

    /// The command in a back end's terms.
    #[inline(always)]
    pub fn lower<'s, 'a: 's>(
        &'a self,
        uses: &[Use<'_>],
        scratch: &'s mut Scratch<'a>,
    ) -> Command<'s> {
        let region = |index: usize| uses[index].span.region();
        match self {
            Self::Launch(launch) => Command::Launch(launch.lower(uses, scratch)),
            Self::Copy => Command::Copy { from: region(0), to: region(1) },
            Self::CopyArray(transfer) => transfer.lower(region(0), region(1)),
            Self::CopyPitched(shape) => shape.lower(region(0), region(1)),
            Self::Fill { pattern, width } => {
                Command::Fill { to: region(0), pattern: &pattern[..*width] }
            }
            Self::Captured(captured) => Command::Captured(&**captured),
        }
    }
}
