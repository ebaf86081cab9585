//! What native code and the interpreter agree on. They share a *state*, which is an array of words: a
//! header, the launch's values, the windows, the operands of one request, the tiles, and what each warp keeps.

use std::collections::BTreeMap;

use warpline_ptx::{Register, Special, WARP};

use super::forms::{Affine, Form, Lanes};
use crate::ptx::machine::Activation;

/// Defines numbers for both languages.
macro_rules! numbers {
    ($($(#[$about:meta])* $name:ident = $value:literal,)*) => {
        $($(#[$about])* #[allow(dead_code, reason = "some are for C++ alone")] pub const $name: usize = $value;)*
        pub const NUMBERS: &str = concat!($("constexpr int ", stringify!($name), " = ", $value, ";\n"),*);
    };
}

numbers! {
    /// The header starts with the function that carries out requests, and what that needs.
    CALLBACK = 0,
    CONTEXT = 1,
    REQUEST = 2,
    WARP_NUMBER = 3,
    RUNNING = 4,
    /// The warp's other lanes that have not ended, where that matters.
    PARKED = 5,
    PARAMETERS = 6,
    LOCAL = 7,
    /// Three words.
    BLOCK_INDEX = 8,
    PROCESSOR = 11,
    /// What the last barrier counted.
    TALLY = 12,
    /// When the interpreter takes over, whether the warps have passed a barrier.
    HAS_PASSED = 13,
    HEADER_WORDS = 14,

    /// A window remembers where one access, or a few, may go. Its rows are inside if their anchor is one of
    /// so many aligned addresses from this one on.
    ROW_START = 0,
    ROW_COUNT = 1,
    /// What is added to an address to give the host's.
    TO_HOST = 2,
    /// The bytes between rows that this holds for, and the bases of the index for which that does not wrap.
    SLOPE = 3,
    INDEX_START = 4,
    INDEX_COUNT = 5,
    /// As for rows, for one lane.
    LANE_START = 6,
    LANE_COUNT = 7,
    IS_GLOBAL = 8,
    /// The memory on the host that it lies in.
    MEMORY_START = 9,
    MEMORY_END = 10,
    /// Whether it may have a tile, the first lane's line that is in that or 0, and its last address.
    MAY_TILE = 11,
    TILE_AT = 12,
    LAST_AT = 13,
    WINDOW_WORDS = 14,

    /// The bytes that a tile has for each lane. One more element follows them.
    TILE_LINE = 64,
    TILE_WORDS = 288,

    /// A warp's words start with where it has stopped, or 0 once it has ended, and its lanes there.
    STOP = 0,
    STOPPED = 1,
    WARP_HEADER_WORDS = 2,

    /// The statuses of a block and of a request.
    DONE = 0,
    FAILED = 1,
    /// The interpreter has to take over.
    WAITS = 2,
}

/// Vectors start at a multiple of this many words.
pub const ALIGNMENT: usize = 8;

/// Where a value lies, from the start of the operands or of a warp's words.
#[derive(Clone)]
pub struct Place {
    pub form: Form,
    pub is_wide: bool,
    /// See [`Traits::is_raw`](super::traits::Traits::is_raw).
    pub is_raw: bool,
    pub word: usize,
}

impl Place {
    /// Takes room at `end`.
    pub fn new(form: Form, is_wide: bool, end: &mut usize) -> Self {
        let word = end.next_multiple_of(if form == Form::Lanes { ALIGNMENT } else { 1 });
        *end = word + form.words(is_wide);
        Self { form, is_wide, is_raw: false, word }
    }

    pub fn read(&self, words: &[u64]) -> Lanes {
        let lanes = self.form.read(self.is_wide, &words[self.word..]);
        if !self.is_raw {
            return lanes;
        }
        lanes.map(|bits| if f32::from_bits(bits as u32).is_nan() { 0x7fff_ffff } else { bits })
    }

    /// Writes what the interpreter has found for the running lanes.
    pub fn write(&self, words: &mut [u64], lanes: &Lanes, running: u32) {
        let words = &mut words[self.word..][..self.form.words(self.is_wide)];
        match self.form {
            Form::Affine(_) => words.fill(lanes[running.trailing_zeros() as usize % WARP]),
            Form::Flags => words[0] = lanes.iter().rfold(0, |all, it| all << 1 | it & 1),
            Form::Lanes if self.is_wide => words.copy_from_slice(lanes),
            Form::Lanes => {
                let pairs = words.iter_mut().zip(lanes.as_chunks().0);
                pairs.for_each(|(word, &[low, high])| *word = high << 32 | low as u32 as u64);
            }
        }
    }
}

/// An instruction of an activation.
#[derive(Clone, Copy)]
pub struct Position {
    pub activation: usize,
    pub step: usize,
}

/// What the code asks of the interpreter.
pub enum Request {
    Step(Delegated),
    /// To tell whether a loop waits for other threads.
    Round,
}

pub struct Delegated {
    pub position: Position,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
    /// For an access, the window that should have had it.
    pub window: Option<usize>,
}

/// What the accesses of one window need. Their *anchor* is the first lane's address for the first of them.
pub struct Reach {
    /// The size of each, which is its alignment too.
    pub bytes: usize,
    pub writes: bool,
    /// The least and the greatest distance of any from the anchor, in the first lane.
    pub distances: [i64; 2],
    /// The form of their address, if they move rows.
    pub rows: Option<Affine>,
    /// Whether that has 32 bits that count.
    pub is_narrow: bool,
    /// How much the code reads beyond a row.
    pub excess: i64,
}

/// A place where a warp's lanes can be when the interpreter takes over.
pub struct Berth {
    pub position: Position,
    /// The registers that they need there, each with its activation and its place among the warp's words.
    pub registers: Vec<(usize, Register, Place)>,
}

/// A place where a warp stops.
pub struct Stop {
    /// The block of its running lanes.
    pub block: usize,
    /// Those of its parked lanes, whose masks are then the operands.
    pub parked: Vec<usize>,
    /// At a barrier that counts, the register that gets the count.
    pub tally: Option<Register>,
}

#[derive(Default)]
pub struct Layout {
    pub activations: Vec<Activation>,
    /// The lanes that the code computes.
    pub lanes: usize,
    pub given: Vec<Special>,
    pub windows: Vec<Reach>,
    /// The window of each tile.
    pub tiles: Vec<usize>,
    pub requests: Vec<Request>,
    /// By their numbers, less one.
    pub stops: Vec<Stop>,
    /// By their blocks.
    pub berths: BTreeMap<usize, Berth>,
    pub operand_words: usize,
    pub warp_words: usize,
}

impl Layout {
    pub fn window(&self, number: usize) -> usize {
        HEADER_WORDS + self.given.len() + number * WINDOW_WORDS
    }

    pub fn operands(&self) -> usize {
        self.window(self.windows.len()).next_multiple_of(ALIGNMENT)
    }

    pub fn tile(&self, number: usize) -> usize {
        self.operands() + self.operand_words.next_multiple_of(ALIGNMENT) + number * TILE_WORDS
    }

    pub fn warp(&self, number: usize) -> usize {
        self.tile(self.tiles.len()) + number * self.warp_words.next_multiple_of(ALIGNMENT)
    }
}
