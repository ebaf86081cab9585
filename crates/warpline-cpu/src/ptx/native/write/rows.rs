//! Loads and stores that move whole vectors, once their [group](super::groups) has been tested. Such a load
//! reads for every lane, whether that runs or not.

use std::ops::Range;

use warpline_ptx::Access;

use super::groups::Spot;
use super::memory::elements;
use super::values::{Value, list};
use super::{Writer, emit};
use crate::ptx::native::flow::Step;
use crate::ptx::native::forms::Form;

/// A piece that needs more vectors of memory than this is moved lane by lane.
pub const MAX_VECTORS: usize = 4;
const MAX_TILES: usize = 32;

/// The lanes of a piece in runs, in each of which the addresses rise by `step`.
pub fn runs(spots: &[Spot], step: i64) -> impl Iterator<Item = &[Spot]> {
    spots.chunk_by(move |a, b| (a.0, a.1 + step) == *b)
}

impl Writer<'_> {
    pub(super) fn rows(
        &mut self,
        access: &Access,
        step: &Step<'_>,
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        let (member, address) = (self.members.remove(&step.index)?, self.read(step.inputs[0]));
        self.test_group(&member, access, &address);
        let (window, spots) = (member.window, member.spots);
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
