//! Accesses whose addresses have a pattern. One test of scalars covers all lanes, and all accesses of a
//! block that only add constants to one address.
//!
//! A load then reads for every lane, whether that runs or not.

use std::ops::Range;

use rustc_hash::FxHashMap;
use warpline_ptx::{Access, Action, Space};

use super::memory::{elements, is_store};
use super::values::{Value, list, literal};
use super::{Writer, emit};
use crate::ptx::memory::SHARED_PADDING;
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::{Affine, Form};
use crate::ptx::native::layout::Reach;

/// No pattern, scale or distance is larger, so that their sums fit 32 bits.
const MAX_DISTANCE: u64 = 1 << 28;
/// A piece that needs more vectors of memory than this is gathered.
const MAX_VECTORS: usize = 4;
const MAX_TILES: usize = 32;

/// Where a lane's element is: so many slopes and so many bytes from the anchor.
type Spot = (i64, i64);

#[derive(Default)]
pub struct Groups {
    /// For the block's steps that move rows, their window and their distance from its anchor.
    members: FxHashMap<usize, (usize, i64)>,
    /// Their windows that have not been tested yet.
    untested: Vec<usize>,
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

/// The lanes of a piece in runs, in each of which the addresses rise by `step`.
fn runs(spots: &[Spot], step: i64) -> impl Iterator<Item = &[Spot]> {
    spots.chunk_by(move |a, b| (a.0, a.1 + step) == *b)
}

impl Writer<'_> {
    /// Whether an access can move rows.
    fn has_rows(&self, access: &Access, step: &Step<'_>, address: &Affine) -> Option<()> {
        let (bytes, spots) =
            ((access.element_bytes * elements(step)) as i64, spots(address, self.layout.lanes)?);
        let is_narrow = self.is_narrow(access.space, step)?;
        let is_other = self.is_local(access.space, step) || self.parameter(access, step).is_some();
        // In shared memory, a slope changes too often for a window to follow.
        let is_steady = !is_narrow || address.is_rigid();
        let most = if elements(step) == 1 { MAX_VECTORS } else { 1 };
        let mut pieces = spots.chunks(self.analysis.setting.piece(access.element_bytes == 8));
        let can_store = address.is_uniform() || pieces.all(|it| runs(it, bytes).count() <= most);
        let is_aligned = spots.iter().all(|it| it.1 % bytes == 0);
        (!is_other && is_steady && is_aligned && (can_store || !is_store(step))).then_some(())
    }

    /// Gives the block's accesses their windows.
    pub(super) fn group_rows(&mut self, steps: &[Step<'_>]) {
        self.rows = Groups::default();
        // For an address, a space and a size: the window, and the offset of its anchor.
        let mut open = FxHashMap::<_, Vec<_>>::default();
        for step in steps {
            if let Action::Load(access) | Action::Store(access) = step.action
                && let Some(Form::Affine(address)) = &self.analysis.forms[step.inputs[0]]
                && !access.is_strong | (elements(step) == 1)
                && !self.analysis.traits.polls(self.block, step)
                && self.has_rows(access, step, address).is_some()
            {
                let (bytes, groups) = (
                    access.element_bytes * elements(step),
                    open.entry(step.inputs[0]).or_default(),
                );
                let distance = |&(space, size, window, offset): &(Space, _, usize, i64)| {
                    let distance = access
                        .offset
                        .checked_sub(offset)
                        .filter(|it| it.unsigned_abs() < MAX_DISTANCE)?;
                    ((space, size) == (access.space, [bytes, access.element_bytes])
                        && distance % bytes as i64 == 0)
                        .then_some((window, distance))
                };
                let (window, distance) =
                    groups.iter().rev().take(4).find_map(distance).unwrap_or_else(|| {
                        let is_narrow = self.is_narrow(access.space, step) == Some(true);
                        let rows = Some(address.clone());
                        self.layout.windows.push(Reach {
                            bytes,
                            writes: false,
                            distances: [0; 2],
                            rows,
                            is_narrow,
                            excess: 0,
                        });
                        let window = self.layout.windows.len() - 1;
                        groups.push((
                            access.space,
                            [bytes, access.element_bytes],
                            window,
                            access.offset,
                        ));
                        self.rows.untested.push(window);
                        (window, 0)
                    });
                let Reach { writes, distances: [least, most], .. } =
                    &mut self.layout.windows[window];
                (*writes, *least, *most) =
                    (*writes || is_store(step), distance.min(*least), distance.max(*most));
                self.rows.members.insert(step.index, (window, distance));
            }
            step.outputs.iter().for_each(|name| drop(open.remove(name)));
        }
    }

    /// Defines `is_in`, `at` and `slope`, each followed by the window's number.
    fn test_window(&mut self, number: usize, access: &Access, address: &Value, spots: &[Spot]) {
        let Reach { bytes, is_narrow, distances: [least, most], .. } = self.layout.windows[number];
        let window = format!("(windows + {number} * WINDOW_WORDS)");
        let [base, slope, index_base, index_slope] = &address.scalars;
        let mut anchor = format!("{base} + {}", literal(access.offset as u64, true));
        let mut test =
            format!("units<{bytes}>(anchor{number} - {window}[ROW_START]) < {window}[ROW_COUNT]");
        let mut slope = slope.clone();
        if let Some(index) = address.form.affine().and_then(|it| it.index.as_ref()) {
            let scale = literal(index.scale as u64, true);
            anchor += &format!(
                " + u64({}({index_base})) * {scale}",
                if index.is_signed { "i32" } else { "u32" }
            );
            slope = format!("u64(i32({index_slope})) * {scale}");
            test +=
                &format!(" && {index_base} - u32({window}[INDEX_START]) < {window}[INDEX_COUNT]");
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
            let steps = self.table("u32", spots.iter().map(|it| it.1 as u32 as u64));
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
    }

    pub(super) fn rows(
        &mut self,
        access: &Access,
        step: &Step<'_>,
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        let (&(window, distance), address) =
            (self.rows.members.get(&step.index)?, self.read(step.inputs[0]));
        let mut spots = spots(address.form.affine()?, self.layout.lanes)?;
        if let Some(index) = self.rows.untested.iter().position(|&it| it == window) {
            self.rows.untested.swap_remove(index);
            self.test_window(window, access, &address, &spots);
        }
        spots.iter_mut().for_each(|spot| spot.1 += distance);
        let row =
            Row { window, spots, size: access.element_bytes as i64, count: elements(step) as i64 };
        let values: Vec<_> = step.inputs[1..].iter().map(|&it| self.read(it)).collect();
        let is_interleaved = values.len() > 1 && !address.form.is_uniform();
        let test =
            format!("is_in{window}{}", if is_interleaved { " && m == ALL<LANES>" } else { "" });
        Some(self.attempt(step, forms, (&test, Some(window)), |writer| {
            match (address.form.is_uniform(), &*values) {
                (true, _) => writer.store_one(&row, &values),
                (_, [value]) => writer.store_runs(&row, value),
                (_, values) => writer.store_interleaved(&row, values),
            }
            (0..forms.len() as i64)
                .map(|element| writer.load_row(&row, element, address.form.is_uniform()))
                .collect()
        }))
    }

    fn load_row(&mut self, row: &Row, element: i64, is_uniform: bool) -> Value {
        let (ty, is_wide, skipped) = (row.ty(), row.size == 8, element * row.size);
        let one = |spot: Spot| format!("Held<{ty}>(*({ty}*)({} + {skipped}))", row.pointer(spot));
        if is_uniform {
            return Value::scalar(Form::UNIFORM, is_wide, one(row.spots[0]));
        }
        let is_near = |lanes: &Range<usize>| {
            row.cover(&row.spots[lanes.clone()]).len() <= MAX_VECTORS.max(row.count as usize)
        };
        if !self.pieces(is_wide).iter().all(is_near) {
            return self.load_far(row, skipped);
        }
        let mut pieces = Vec::new();
        for lanes in self.pieces(is_wide) {
            let (spots, count) = (&row.spots[lanes.clone()], lanes.len());
            let starts = row.cover(spots);
            pieces.push(if runs(spots, 0).count() == 1 {
                format!("splat<{count}>({})", one(spots[0]))
            } else {
                let vector_bytes = count as i64 * row.size;
                let row_end = |slopes| {
                    row.spots
                        .iter()
                        .filter(|it| it.0 == slopes)
                        .map(|it| it.1 + row.count * row.size)
                        .max()
                };
                let excess =
                    starts.iter().map(|it| it.1 + vector_bytes - row_end(it.0).unwrap_or(it.1));
                let known = &mut self.layout.windows[row.window].excess;
                *known = excess.fold(*known, i64::max);
                let find = |&(slopes, offset): &Spot| {
                    let holds = |it: &Spot| it.0 == slopes && it.1 <= offset + skipped;
                    let vector = starts.iter().rposition(holds).unwrap_or(0);
                    (vector, ((offset + skipped - starts[vector].1) / row.size) as usize)
                };
                let vectors: Vec<_> = starts
                    .iter()
                    .map(|&it| format!("load<{ty}, {count}>({})", row.pointer(it)))
                    .collect();
                format!(
                    "held<{ty}>({})",
                    picked(&vectors, &spots.iter().map(find).collect::<Vec<_>>())
                )
            });
        }
        Value { pieces, ..Value::fixed(Form::Lanes, is_wide) }
    }

    /// For lanes that lie too far apart to be picked out of a few vectors.
    fn load_far(&mut self, row: &Row, skipped: i64) -> Value {
        let (ty, window, (_, distance), tiles) =
            (row.ty(), row.window, row.spots[0], &mut self.layout.tiles);
        let may_tile = row.size >= 4
            && !self.layout.windows[window].is_narrow
            && self.analysis.traits.is_alone;
        if may_tile && tiles.len() < MAX_TILES && !tiles.contains(&window) {
            tiles.push(window);
        }
        let tile = tiles.iter().position(|&it| it == window).filter(|_| may_tile);
        let steps =
            row.spots.iter().map(|it| it.1 - distance).chain(row.spots.iter().map(|it| it.0));
        let (steps, found) = (self.table("i32", steps), self.name());
        let arguments =
            format!("{} + {skipped}, {steps}, slope{window}", row.pointer(row.spots[0]));
        self.layout.operand_words = self.layout.operand_words.max(Form::Lanes.words(true));
        match tile {
            Some(tile) => emit!(
                self,
                "auto {found} = tiled(windows + {window} * WINDOW_WORDS, ({ty}*)(tiles + {tile} * TILE_WORDS), {arguments}, {distance}, {});",
                row.size * row.count
            ),
            None => emit!(self, "auto {found} = gather<{ty}>((Held<{ty}>*)io, {arguments});"),
        }
        let value = self.vectors(row.size == 8, |_, lanes| {
            format!("load<Held<{ty}>, {}>({found} + {})", lanes.len(), lanes.start)
        });
        self.define(value)
    }

    /// Where all lanes have one address, the last one's values stay.
    fn store_one(&mut self, row: &Row, values: &[Value]) {
        for (element, value) in values.iter().enumerate() {
            let last = match value.form.is_uniform() {
                true => value.scalars[0].clone(),
                false => {
                    let (name, ty) = (self.name(), row.ty());
                    emit!(
                        self,
                        "const Piece<{ty}> {name}[] = {{{}}};",
                        list(self.converted(value, &Form::Lanes).pieces)
                    );
                    format!("((const Held<{ty}>*){name})[31 - __builtin_clz(m)]")
                }
            };
            emit!(self, "(({}*)({}))[{element}] = {last};", row.ty(), row.pointer(row.spots[0]));
        }
    }

    fn store_runs(&mut self, row: &Row, value: &Value) {
        for lanes in self.pieces(row.size == 8) {
            let (piece, mut first) = (self.piece(value, lanes.clone()), 0);
            for run in runs(&row.spots[lanes.clone()], row.size) {
                let (to, mask) = (
                    row.pointer((run[0].0, run[0].1 - first * row.size)),
                    ((1u64 << run.len()) - 1) << first,
                );
                emit!(
                    self,
                    "store_some<{}>({to}, {piece}, m >> {} & {mask});",
                    row.ty(),
                    lanes.start
                );
                first += run.len() as i64;
            }
        }
    }

    /// For whole warps, whose lanes have neighbouring vectors.
    fn store_interleaved(&mut self, row: &Row, values: &[Value]) {
        for lanes in self.pieces(row.size == 8) {
            let vectors: Vec<_> = values.iter().map(|it| self.piece(it, lanes.clone())).collect();
            let ((slopes, offset), count) = (row.spots[lanes.start], lanes.len());
            for first in (0..values.len()).map(|it| it * count) {
                let sources: Vec<_> = (first..first + count)
                    .map(|it| (it % values.len(), it / values.len()))
                    .collect();
                let (to, ty) = (row.pointer((slopes, offset + first as i64 * row.size)), row.ty());
                emit!(
                    self,
                    "store<{ty}, {count}>({to}, stored<{ty}>({}));",
                    picked(&vectors, &sources)
                );
            }
        }
    }
}

/// One access.
struct Row {
    window: usize,
    spots: Vec<Spot>,
    /// The bytes of an element, and how many each lane has.
    size: i64,
    count: i64,
}

impl Row {
    fn ty(&self) -> String {
        format!("u{}", 8 * self.size)
    }

    fn pointer(&self, (slopes, offset): Spot) -> String {
        format!("at{0} + i64(slope{0}) * {slopes} + {offset}", self.window)
    }

    /// The starts of as few vectors of memory as hold all elements of a piece, in rising order.
    fn cover(&self, spots: &[Spot]) -> Vec<Spot> {
        let elements = |&(slopes, offset): &Spot| {
            (0..self.count).map(move |it| (slopes, offset + it * self.size))
        };
        let mut starts: Vec<_> = spots.iter().flat_map(elements).collect();
        starts.sort_unstable();
        starts.dedup_by(|next, start| {
            next.0 == start.0 && next.1 < start.1 + spots.len() as i64 * self.size
        });
        starts
    }
}

/// A vector whose lanes come from others. Each source is a vector's index and a lane of it.
fn picked(vectors: &[String], sources: &[(usize, usize)]) -> String {
    let lanes: Range<usize> = 0..sources.len();
    let first = list(
        sources.iter().map(|&(vector, lane)| if vector == 1 { lanes.end + lane } else { lane }),
    );
    let both = format!("pick<{first}>({}, {})", vectors[0], vectors.get(1).unwrap_or(&vectors[0]));
    (2..vectors.len()).fold(both, |all, next| {
        let source =
            |lane: usize| if sources[lane].0 == next { lanes.end + sources[lane].1 } else { lane };
        format!("pick<{}>({all}, {})", list(lanes.clone().map(source)), vectors[next])
    })
}
