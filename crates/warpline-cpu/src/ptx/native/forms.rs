//! How native code holds a register's values for the lanes of a warp.
//!
//! Most integers are a scalar and a pattern that is known when the code is written. They cost one scalar
//! operation for the warp, and such an address moves whole vectors.

use std::sync::Arc;

use warpline_ptx::WARP;

pub type Lanes = [u64; WARP];

/// The bits that fit a register.
pub fn fit(value: u64, is_wide: bool) -> u64 {
    if is_wide { value } else { value as u32 as u64 }
}

/// Likewise, with the sign above them.
pub fn signed(value: u64, is_wide: bool) -> i64 {
    if is_wide { value as i64 } else { value as i32 as i64 }
}

/// The lowest `count` bits.
pub fn low(value: u64, count: u32) -> u64 {
    value & !u64::MAX.checked_shl(count).unwrap_or(0)
}

/// A number for each lane. The first is 0.
#[derive(Clone, Default, PartialEq)]
pub struct Pattern(Option<Arc<[i64; WARP]>>);

impl Pattern {
    /// How far each lane's value is from the first one's.
    pub fn of(is_wide: bool, value: impl Fn(usize) -> u64) -> Self {
        let first = value(0);
        let all = std::array::from_fn(|lane| signed(value(lane).wrapping_sub(first), is_wide));
        Self((all != [0; WARP]).then(|| Arc::new(all)))
    }

    #[inline(always)]
    pub fn all(&self) -> &[i64; WARP] {
        self.0.as_deref().unwrap_or(&[0; WARP])
    }

    pub fn at(&self, lane: usize) -> u64 {
        self.all()[lane] as u64
    }

    pub fn is_flat(&self) -> bool {
        self.0.is_none()
    }

    /// The one of both that is not flat, unless they differ.
    pub fn either(&self, other: &Self) -> Option<Self> {
        let found = if self.is_flat() { other } else { self };
        (other.is_flat() || found == other).then(|| found.clone())
    }
}

/// Each lane has a base, its offset, and a scalar times its slope.
#[derive(Clone, Default, PartialEq)]
pub struct Line {
    pub offsets: Pattern,
    pub slope: Pattern,
}

impl Line {
    pub const FLAT: Self = Self { offsets: Pattern(None), slope: Pattern(None) };
}

/// A line of 32 bits that is extended, scaled and added. Where it may wrap round within a warp, that is
/// no line of 64 bits.
#[derive(Clone, PartialEq)]
pub struct Index {
    pub line: Line,
    pub is_signed: bool,
    pub scale: i64,
}

impl Index {
    pub fn extend(&self, value: u64) -> u64 {
        if self.is_signed { signed(value, false) as u64 } else { fit(value, false) }
    }
}

/// The low bits of a base that never change.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Known {
    /// 64 for a constant of either width.
    pub bits: u32,
    pub value: u64,
}

impl Known {
    pub fn new(bits: u32, value: u64, is_wide: bool) -> Self {
        let bits = if bits >= 32 << u32::from(is_wide) { 64 } else { bits };
        Self { bits, value: fit(low(value, bits), is_wide) }
    }

    pub fn zeros(self) -> u32 {
        self.value.trailing_zeros().min(self.bits)
    }

    pub fn join(self, other: Self) -> Self {
        let bits = self.bits.min(other.bits).min((self.value ^ other.value).trailing_zeros());
        Self { bits, value: low(self.value, bits) }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Affine {
    pub line: Line,
    pub index: Option<Index>,
    pub known: Known,
    /// Whether each lane has 0 or 1.
    pub is_flag: bool,
}

impl Affine {
    /// Whether it is only a base and offsets.
    pub fn is_rigid(&self) -> bool {
        self.line.slope.is_flat() && self.index.is_none()
    }

    pub fn is_uniform(&self) -> bool {
        self.is_rigid() && self.line.offsets.is_flat()
    }

    /// The pattern of its low 32 bits, if that has no slope.
    pub fn narrowed(&self) -> Option<Self> {
        let (index, scale) = self
            .index
            .as_ref()
            .map_or((const { &Line::FLAT }, 0), |it| (&it.line, it.scale as u64));
        let offset = |lane| {
            index.offsets.at(lane).wrapping_mul(scale).wrapping_add(self.line.offsets.at(lane))
        };
        let line = Line { offsets: Pattern::of(false, offset), ..Line::FLAT };
        (self.line.slope.is_flat() && index.slope.is_flat())
            .then(|| Self { line, ..Self::default() })
    }

    /// Its known low bits in a lane, with what they carry.
    pub fn low_at(&self, bits: u32, lane: usize) -> u64 {
        low(self.known.value, bits).wrapping_add(self.line.offsets.at(lane))
    }
}

#[derive(Clone, PartialEq)]
pub enum Form {
    /// Up to four scalars: the base and slope of the line, and those of the index.
    Affine(Affine),
    /// One scalar with a bit for each lane.
    Flags,
    /// Vectors.
    Lanes,
}

impl Form {
    pub const UNIFORM: Self = Self::Affine(Affine {
        line: Line::FLAT,
        index: None,
        known: Known { bits: 0, value: 0 },
        is_flag: false,
    });

    pub fn constant(is_wide: bool, value: impl Fn(usize) -> u64) -> Self {
        let all: Lanes = std::array::from_fn(|lane| fit(value(lane), is_wide));
        Self::Affine(Affine {
            line: Line { offsets: Pattern::of(is_wide, |lane| all[lane]), ..Line::default() },
            index: None,
            known: Known::new(64, all[0], is_wide),
            is_flag: !is_wide && all.iter().all(|&it| it < 2),
        })
    }

    pub fn affine(&self) -> Option<&Affine> {
        if let Self::Affine(affine) = self { Some(affine) } else { None }
    }

    pub fn is_uniform(&self) -> bool {
        self.affine().is_some_and(Affine::is_uniform)
    }

    pub fn is_flag(&self) -> bool {
        self.affine().map_or(*self == Self::Flags, |it| it.is_flag)
    }

    /// If the value of each lane is known.
    pub fn fixed(&self) -> Option<&Affine> {
        self.affine().filter(|it| it.is_rigid() && it.known.bits == 64)
    }

    /// If all lanes have one that is known.
    pub fn value(&self) -> Option<u64> {
        self.fixed().filter(|it| it.is_uniform()).map(|it| it.known.value)
    }

    /// The form in which each lane can have a value of its own.
    pub fn loosened(&self) -> Self {
        if self.is_flag() { Self::Flags } else { Self::Lanes }
    }

    /// One that can hold the values of both.
    pub fn join(&self, other: &Self) -> Self {
        let is_flag = self.is_flag() && other.is_flag();
        if let (Self::Affine(a), Self::Affine(b)) = (self, other)
            && (&a.line.offsets, &a.index) == (&b.line.offsets, &b.index)
            && let Some(slope) = a.line.slope.either(&b.line.slope)
        {
            let (line, known) = (Line { slope, ..a.line.clone() }, a.known.join(b.known));
            return Self::Affine(Affine { line, index: a.index.clone(), known, is_flag });
        }
        if is_flag { Self::Flags } else { Self::Lanes }
    }

    /// Which of the four scalars are not known until the code runs.
    pub fn scalars(&self) -> [bool; 4] {
        let Self::Affine(Affine { line, index, known, .. }) = self else {
            return [*self == Self::Flags, false, false, false];
        };
        let has_slope = |line: &Line| !line.slope.is_flat();
        let has_index_slope = index.as_ref().is_some_and(|it| has_slope(&it.line));
        [known.bits < 64, has_slope(line), index.is_some(), has_index_slope]
    }

    /// The words of memory that hold it.
    pub fn words(&self, is_wide: bool) -> usize {
        match self {
            Self::Lanes => WARP >> u32::from(!is_wide),
            _ => self.scalars().iter().rposition(|&it| it).map_or(0, |last| last + 1),
        }
    }

    /// Reads each lane's value from those.
    pub fn read(&self, is_wide: bool, words: &[u64]) -> Lanes {
        let (stored, mut lanes) = (self.scalars(), [0; WARP]);
        let [base, slope, index_base, index_slope] =
            [0, 1, 2, 3].map(|part| if stored[part] { words[part] } else { 0 });
        let add =
            |lanes: &mut Lanes, line: &Line, base: u64, slope: u64, each: &dyn Fn(u64) -> u64| {
                for (lane, value) in lanes.iter_mut().enumerate() {
                    let step =
                        slope.wrapping_mul(line.slope.at(lane)).wrapping_add(line.offsets.at(lane));
                    *value = value.wrapping_add(each(base.wrapping_add(step)));
                }
            };
        match self {
            Self::Affine(Affine { line, index, known, .. }) => {
                let base = if stored[0] { base } else { known.value };
                add(&mut lanes, line, base, slope, &|it| fit(it, is_wide));
                if let Some(index) = index {
                    let scaled = |it| index.extend(it).wrapping_mul(index.scale as u64);
                    add(&mut lanes, &index.line, index_base, index_slope, &scaled);
                }
            }
            Self::Flags => lanes = std::array::from_fn(|lane| base >> lane & 1),
            Self::Lanes if is_wide => lanes.copy_from_slice(&words[..WARP]),
            Self::Lanes => {
                lanes = std::array::from_fn(|it| fit(words[it / 2] >> (it % 2 * 32), false))
            }
        }
        lanes
    }
}
