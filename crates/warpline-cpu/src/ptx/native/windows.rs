//! Fills a window of native code, so that its test admits just the addresses for which all that the code
//! then touches lies in one range of memory.

use super::forms::{Affine, Line, signed};
use super::layout::*;
use crate::ptx::memory::Window;

/// The least and the greatest.
fn bounds(values: impl Iterator<Item = i128>) -> [i128; 2] {
    values.fold([0; 2], |[least, most], it| [least.min(it), most.max(it)])
}

/// How far a lane is from the first, if its line does not wrap round.
fn along(line: &Line, slope: i64, lane: usize) -> i128 {
    i128::from(line.offsets.all()[lane]) + i128::from(slope) * i128::from(line.slope.all()[lane])
}

impl Reach {
    /// `address` has the scalars of the address for which the test has failed.
    pub fn fill(&self, words: &mut [u64], window: &Window, address: &[u64], lanes: usize) {
        let (start, bytes, host) = window.parts();
        let size = self.bytes as i128;
        // The first anchor and their number, if lanes reach so far from it.
        let anchors = |[below, above]: [i128; 2]| {
            let first =
                (i128::from(start) - below - i128::from(self.distances[0]) + size - 1) & -size;
            let last = i128::from(start) + i128::from(bytes)
                - size
                - above
                - i128::from(self.distances[1]);
            (first as u64, ((last - first + size).max(0) >> size.trailing_zeros()) as u64)
        };
        words[TO_HOST] = (host as u64).wrapping_sub(start);
        (words[MEMORY_START], words[MEMORY_END]) = (host as u64, host as u64 + bytes);
        words[IS_GLOBAL] = window.is_global.into();
        // Only shared memory has room after its end.
        let excess = if window.is_global { self.excess.into() } else { 0 };
        (words[LANE_START], words[LANE_COUNT]) = anchors([0; 2]);

        let Some(Affine { line, index, .. }) = &self.rows else { return };
        let slope = if line.slope.is_flat() { 0 } else { address[1] as i64 };
        let (index_line, scale) =
            index.as_ref().map_or((const { &Line::FLAT }, 0), |it| (&it.line, it.scale));
        let index_slope = if index_line.slope.is_flat() { 0 } else { signed(address[3], false) };
        let distance = |lane| {
            along(line, slope, lane) + i128::from(scale) * along(index_line, index_slope, lane)
        };
        let [below, above] = bounds((0..lanes).map(distance));
        // Gathers count in 32 bits.
        let is_fit =
            above - below < 1 << 30 && (0..lanes).all(|lane| distance(lane) & (size - 1) == 0);
        (words[ROW_START], words[ROW_COUNT]) =
            if is_fit { anchors([below, above + excess]) } else { (0, 0) };
        words[SLOPE] = slope.wrapping_add(index_slope.wrapping_mul(scale)) as u64;

        let [below, above] = bounds((0..lanes).map(|lane| along(index_line, index_slope, lane)));
        let least = if index.as_ref().is_some_and(|it| it.is_signed) { i32::MIN.into() } else { 0 };
        (words[INDEX_START], words[INDEX_COUNT]) =
            ((least - below) as u64, ((1 << 32) - (above - below)).max(0) as u64);
    }
}

impl Layout {
    /// Empties the tiles after the interpreter has moved a window or may have written memory. If one
    /// `has_moved` to other memory, this also finds which of them no store of the code can reach.
    pub fn empty_tiles(&self, words: &mut [u64], has_moved: bool) {
        for &number in &self.tiles {
            let own = self.window(number);
            let is_apart = |(other, reach): (usize, &Reach)| {
                let [own, other] = [own, self.window(other)].map(|it| &words[it..]);
                !reach.writes
                    || other[MEMORY_END] <= own[MEMORY_START]
                    || own[MEMORY_END] <= other[MEMORY_START]
            };
            if has_moved {
                words[own + MAY_TILE] = self.windows.iter().enumerate().all(is_apart).into();
            }
            words[own + TILE_AT] = 0;
        }
    }
}
