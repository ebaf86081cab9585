//! Finds the accesses whose addresses have a pattern, and tests them. One test of scalars covers all lanes,
//! and a *group*: all accesses of a block that only add constants to one address.

use rustc_hash::FxHashMap;
use warpline_ptx::{Access, Action, Space};

use super::memory::{elements, is_store};
use super::rows::{MAX_VECTORS, runs};
use super::values::{Value, literal};
use super::{Writer, emit};
use crate::ptx::memory::SHARED_PADDING;
use crate::ptx::native::flow::{Name, Step};
use crate::ptx::native::forms::Affine;
use crate::ptx::native::layout::Reach;

/// No pattern, scale or distance is larger, so that their sums fit 32 bits.
const MAX_DISTANCE: u64 = 1 << 28;
/// How far ahead rows are fetched for the blocks that follow.
const PREFETCHED_BYTES: i64 = 256;

/// Where a lane's element is: so many slopes and so many bytes from the anchor.
pub type Spot = (i64, i64);

/// An access that moves rows.
pub struct Member {
    pub window: usize,
    /// Whether it is its group's first.
    is_first: bool,
    pub spots: Vec<Spot>,
}

/// What the next access must share with a group to join it.
struct Group {
    kind: (Space, usize, usize),
    window: usize,
    offset: i64,
}

/// The place of each lane's address, if it has one slope at most.
fn spots(address: &Affine, lanes: usize) -> Option<Vec<Spot>> {
    let is_small = |it: i64| (it.unsigned_abs() < MAX_DISTANCE).then_some(it);
    let spot = |lane: usize| {
        let (row, offset) = (address.line.slope.all()[lane], address.line.offsets.all()[lane]);
        let Some(index) = &address.index else { return Some((is_small(row)?, is_small(offset)?)) };
        (address.line.slope.is_flat() && index.scale != 0).then_some(())?;
        let offset = is_small(offset)? + is_small(index.scale)? * index.line.offsets.all()[lane];
        Some((is_small(index.line.slope.all()[lane])?, is_small(offset)?))
    };
    (0..lanes).map(spot).collect()
}

impl Writer<'_> {
    /// The form of an access's address and its lanes' places, if it can move rows.
    fn pattern(&self, access: &Access, step: &Step<'_>) -> Option<(Affine, Vec<Spot>)> {
        let (count, address) =
            (elements(step), self.analysis.forms[step.inputs[0]].as_ref()?.affine()?);
        // In shared memory, a slope changes too often for a window to follow.
        let address =
            if self.is_narrow(access.space, step)? { address.narrowed()? } else { address.clone() };
        let (bytes, spots) =
            ((access.element_bytes * count) as i64, spots(&address, self.layout.lanes)?);
        let is_other = self.is_local(access.space, step)
            || self.parameter(access, step).is_some()
            || self.analysis.traits.polls(self.block, step)
            || !self.is_simple(access, step);
        let most = if count == 1 { MAX_VECTORS } else { 1 };
        let mut pieces = spots.chunks(self.analysis.setting.piece(access.element_bytes == 8));
        let can_store = address.is_uniform() || pieces.all(|it| runs(it, bytes).count() <= most);
        let is_aligned = spots.iter().all(|it| it.1 % bytes == 0);
        (!is_other && is_aligned && (can_store || !is_store(step))).then_some((address, spots))
    }

    /// Gives a block's accesses their windows.
    pub(super) fn find_groups(&mut self, steps: &[Step<'_>]) {
        let mut open = FxHashMap::<Name, Vec<Group>>::default();
        for step in steps {
            if let Action::Load(access) | Action::Store(access) = step.action
                && let Some((address, spots)) = self.pattern(access, step)
            {
                let member = self.join(
                    open.entry(step.inputs[0]).or_default(),
                    access,
                    step,
                    address,
                    spots,
                );
                self.members.insert(step.index, member);
            }
            step.outputs.iter().for_each(|name| drop(open.remove(name)));
        }
    }

    fn join(
        &mut self,
        groups: &mut Vec<Group>,
        access: &Access,
        step: &Step<'_>,
        address: Affine,
        mut spots: Vec<Spot>,
    ) -> Member {
        let bytes = access.element_bytes * elements(step);
        let kind = (access.space, access.element_bytes, bytes);
        let distance = |group: &Group| {
            let distance = access.offset.checked_sub(group.offset)?;
            let fits = distance.unsigned_abs() < MAX_DISTANCE && distance % bytes as i64 == 0;
            (fits && group.kind == kind).then_some((group.window, distance))
        };
        let found = groups.iter().rev().take(4).find_map(distance);
        let (window, distance) = found.unwrap_or_else(|| {
            let window =
                self.window(bytes, false, self.is_narrow(access.space, step) == Some(true));
            self.layout.windows[window].rows = Some(address);
            groups.push(Group { kind, window, offset: access.offset });
            (window, 0)
        });
        let Reach { writes, distances: [least, most], .. } = &mut self.layout.windows[window];
        (*writes, *least, *most) =
            (*writes || is_store(step), distance.min(*least), distance.max(*most));
        spots.iter_mut().for_each(|spot| spot.1 += distance);
        Member { window, is_first: found.is_none(), spots }
    }

    /// At a group's first access, this defines `is_in`, `at` and `slope`, each followed by the window's number.
    pub(super) fn test_group(&mut self, member: &Member, access: &Access, address: &Value) {
        let Member { window: number, is_first: true, ref spots } = *member else { return };
        let Reach { bytes, is_narrow, distances: [least, most], .. } = self.layout.windows[number];
        let (window, [base, slope, index_base, index_slope]) =
            (format!("(windows + {number} * WINDOW_WORDS)"), &address.scalars);
        let (mut anchor, mut slope) =
            (format!("{base} + {}", literal(access.offset as u64, true)), slope.clone());
        let mut test =
            format!("units<{bytes}>(anchor{number} - {window}[ROW_START]) < {window}[ROW_COUNT]");
        if let Some(index) = address.form.affine().and_then(|it| it.index.as_ref()) {
            let (scale, ty) =
                (literal(index.scale as u64, true), if index.is_signed { "i32" } else { "u32" });
            anchor += &format!(" + u64({ty}({index_base})) * {scale}");
            slope = format!("u64(i32({index_slope})) * {scale}");
            if !is_narrow {
                test += &format!(
                    " && {index_base} - u32({window}[INDEX_START]) < {window}[INDEX_COUNT]"
                );
            }
        }
        if spots.iter().any(|it| it.0 != 0) {
            test += &format!(" && slope{number} == {window}[SLOPE]");
        }
        let span =
            spots.iter().map(|it| it.1.unsigned_abs()).max().unwrap_or(0) + most.abs_diff(least);
        if access.space == Space::Shared
            && !address.form.is_uniform()
            && 4 * span <= SHARED_PADDING as u64
        {
            let steps = self.table("u32", spots.iter().map(|it| it.1 as u32));
            test = format!(
                "LIKELY({test}) || is_partly_inside<{bytes}>({window}, anchor{number}, {steps}, m)"
            );
        }
        // A shared address before the first may belong to a lane that does not run.
        let anchor = if is_narrow { format!("i32({anchor})") } else { anchor };
        emit!(
            self,
            "u64 anchor{number} = {anchor}, slope{number} = {slope}; bool is_in{number} = {test};"
        );
        emit!(self, "u8* at{number} = (u8*)(anchor{number} + {window}[TO_HOST]);");

        // A block of several rows takes a little of each, which is too many streams for the processor to follow.
        let [width, height, _] = self.analysis.setting.threads;
        let rows: Vec<_> = runs(spots, bytes as i64).collect();
        if !is_narrow
            && width >= 8
            && height > 1
            && rows.len() <= MAX_VECTORS
            && !self.analysis.traits.is_in_loop[self.block]
        {
            for (&(slopes, first), count) in rows.iter().map(|it| (&it[0], it.len() * bytes)) {
                for offset in (first + PREFETCHED_BYTES..).step_by(64).take(count.div_ceil(64)) {
                    emit!(
                        self,
                        "__builtin_prefetch(at{number} + i64(slope{number}) * {slopes} + {offset});"
                    );
                }
            }
        }
    }
}
