//! What is known of a value besides its bits. Tags travel with values through registers and memory.

/// Which of a value's bits are undefined, and a number for where it came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tag {
    pub undefined: u64,
    /// With undefined bits, this has [`Tag::UNDEFINED`] and an engine's number for their source.
    /// Otherwise its meaning is the engine's, and 0 means nothing.
    pub id: u32,
}

impl Tag {
    pub const UNDEFINED: u32 = 1 << 31;
    pub const CLEAN: Self = Self { undefined: 0, id: 0 };
    /// That of memory that nothing has written.
    pub const UNWRITTEN: Self = Self { undefined: u64::MAX, id: Self::UNDEFINED };

    #[inline(always)]
    pub fn defined(id: u32) -> Self {
        Self { undefined: 0, id }
    }

    /// With other undefined bits. Without any, an undefined value's source is forgotten.
    #[inline(always)]
    pub fn with_bits(self, undefined: u64) -> Self {
        if undefined == 0 && self.undefined != 0 { Self::CLEAN } else { Self { undefined, ..self } }
    }

    /// That of some of its bytes.
    #[inline(always)]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        self.with_bits(self.undefined >> (8 * offset) & ones(bytes))
    }

    /// That of a word after some of its bytes have been replaced.
    #[inline(always)]
    pub fn patched(self, offset: usize, bytes: usize, new: Self) -> Self {
        let new = new.part(0, bytes);
        if bytes == 4 {
            return new;
        }
        let kept = self.undefined & ones(4) & !(ones(bytes) << (8 * offset));
        match (new.undefined, kept) {
            (0, 0) => Self::CLEAN,
            (0, _) => Self { undefined: kept, id: self.id },
            _ => Self { undefined: kept | new.undefined << (8 * offset), id: new.id },
        }
    }

    /// That of two words together.
    #[inline(always)]
    pub fn below(self, high: Self) -> Self {
        let undefined = self.undefined & ones(4) | high.undefined << 32;
        match (self.undefined, high.undefined) {
            (0, 0) => {
                if self.id == high.id {
                    self
                } else {
                    Self::CLEAN
                }
            }
            (0, _) => Self { undefined, id: high.id },
            _ => Self { undefined, id: self.id },
        }
    }
}

/// The bits of up to eight bytes.
#[inline(always)]
pub fn ones(bytes: usize) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}
