//! Moves, loads, stores, and addresses from one space to another.

use warpline_types::Result;

use super::operands::{Address, Fit};
use super::{Decoder, exactly, lacking, malformed};
use crate::addresses::{LOCAL, RANK_SHIFT, SHARED, WITHIN_BLOCK, is_in};
use crate::instruction::{Access, Action, Register, Special};
use crate::mbarrier::Step;
use crate::text::body::Operand;
use crate::types::{Class, Space, Type};

const VALUES: &str =
    "u32 f32 b32 s32 u64 b64 s64 f64 u16 b16 s16 u8 b8 s8 b128 f16 f16x2 bf16 bf16x2";

impl<'m> Decoder<'_, 'm> {
    pub(super) fn move_(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        let ([to, from], count) = (exactly(operands)?, self.vector());
        let ty = if self.has("pred") { Type::PREDICATE } else { self.ty(VALUES)? };
        let [results, sources] =
            [to, from].map(|it| if count == 1 { self.lanes_of(it) } else { 1 });
        let (count, part) = match results.max(sources) {
            1 if ty.bits == 128 => {
                let (to, from) = (self.halves(to)?, self.halves(from)?);
                (0..2).for_each(|half| self.set(to[half], from[half]));
                return Ok(());
            }
            1 if count == 1 => {
                let value = self.read(from, ty)?;
                return self.assign(to, ty, value);
            }
            1 => {
                let values = self.read_vector(from, count, ty, Fit::Exact)?;
                let values: Vec<_> = values.into_iter().map(|it| self.copied(it)).collect();
                return self.assign_vector(to, ty, &values, Fit::Exact);
            }
            count @ (2 | 4) if ty.width() >= 8 * count as u32 => {
                (count, Type::new(Class::Bits, ty.width() / count as u32))
            }
            _ => return malformed("a value is packed from two or four parts"),
        };
        if results > 1 {
            self.unpack(to, from, count, part)
        } else {
            self.repack(to, from, count, part)
        }
    }

    fn repack(
        &mut self,
        to: &Operand<'m>,
        from: &Operand<'m>,
        count: usize,
        part: Type,
    ) -> Result<()> {
        let parts = self.read_vector(from, count, part, Fit::Exact)?;
        let whole = Type::new(Class::Bits, part.bits * count as u32);
        if whole.bits < 128 {
            let value = self.pack(&parts, part.bits);
            return self.assign(to, whole, value);
        }
        for (half, parts) in self.halves(to)?.into_iter().zip(parts.chunks(count / 2)) {
            let value = if count == 2 { parts[0] } else { self.pack(parts, part.bits) };
            self.set(half, value);
        }
        Ok(())
    }

    fn unpack(
        &mut self,
        to: &Operand<'m>,
        from: &Operand<'m>,
        count: usize,
        part: Type,
    ) -> Result<()> {
        let whole = Type::new(Class::Bits, part.bits * count as u32);
        let words =
            if whole.bits < 128 { [self.read(from, whole)?; 2] } else { self.halves(from)? };
        for (index, to) in self.elements(to, count)?.iter().enumerate() {
            let position = index as u32 * part.bits;
            let value = self.shift_right(words[position as usize / 64], position % 64);
            self.assign(to, part, value)?;
        }
        Ok(())
    }

    /// A copy that later writes to the original leave alone.
    fn copied(&mut self, value: Register) -> Register {
        let copy = self.temporary(self.is_wide(value));
        self.set(copy, value);
        copy
    }

    /// Takes the modifiers that only steer caches, and gives the operands without a cache's policy.
    pub(super) fn without_hints<'o>(&mut self, operands: &'o [Operand<'m>]) -> &'o [Operand<'m>] {
        let has_policy = self.has("L2::cache_hint");
        self.modifiers.retain(|it| !it.starts_with("L1::") && !it.starts_with("L2::"));
        &operands[..operands.len().saturating_sub(has_policy.into())]
    }

    /// Reads the address of a load or a store of `count` values.
    fn access(
        &mut self,
        operand: &Operand<'_>,
        ty: Type,
        count: usize,
    ) -> Result<(Access, Register)> {
        let ordering = self.ordering();
        // Code from before the memory model skips the first cache to see other blocks' writes.
        let is_strong = self.one_of("volatile cg cv wt").is_some() || ordering.is_some();
        self.ignore("weak mmio nc ca cs lu wb cg cv wt");
        if ty.bytes() * count as u64 > 32 {
            return lacking("accesses of more than 32 bytes");
        }
        let space = self.space();
        let Address { space, base, offset } = self.address(operand, space)?;
        let element_bytes = ty.bytes().min(8) as usize;
        Ok((Access { space, offset, element_bytes, is_strong, ordering }, base))
    }

    pub(super) fn load(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        let ([to, from], count) = (exactly(self.without_hints(operands))?, self.vector());
        let ty = self.ty(VALUES)?;
        let (access, base) = self.access(from, ty, count)?;
        if ty.bits == 128 && count == 1 {
            let halves = self.halves(to)?;
            self.emit(Action::Load(access), &[base], &halves);
            return Ok(());
        }
        let values = self.results(Action::Load(access), &[base], count, ty.is_wide());
        for (to, value) in self.elements(to, count)?.iter().zip(values) {
            // A load has already put zeros above a narrow value.
            let loaded = self
                .type_of(to)
                .filter(|it| !ty.is_signed() && (ty.width()..=32).contains(&it.width()));
            self.assign_as(to, loaded.unwrap_or(ty), value, Fit::Wider)?;
        }
        Ok(())
    }

    pub(super) fn store(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        let (operands, barrier) = self.with_barrier(operands)?;
        let ([to, from], count) = (exactly(self.without_hints(operands))?, self.vector());
        let ty = self.ty(VALUES)?;
        let (access, base) = self.access(to, ty, count)?;
        if matches!(access.space, Space::Constant | Space::Parameter) {
            return malformed("this memory cannot be written");
        }
        let values = match (ty.bits, count) {
            (128, 1) => self.halves(from)?.to_vec(),
            _ => self.read_vector(from, count, ty, Fit::Wider)?,
        };
        self.emit(Action::Store(access), &[&[base], &values[..]].concat(), &[]);
        self.complete(barrier, access.space, ty.bytes() as u32 * count as u32)
    }

    /// Takes the `mbarrier` that `st.async` and `red.async` have as their last operand.
    pub(super) fn with_barrier<'o>(
        &mut self,
        operands: &'o [Operand<'m>],
    ) -> Result<(&'o [Operand<'m>], Option<&'o Operand<'m>>)> {
        if !self.has("async") {
            return Ok((operands, None));
        }
        self.needs("mbarrier::complete_tx::bytes")?;
        let [both @ .., barrier] = exactly::<3>(operands)?;
        Ok((both, Some(barrier)))
    }

    /// Tells an `mbarrier`, if there is one, that so many bytes have come.
    pub(super) fn complete(
        &mut self,
        barrier: Option<&Operand<'_>>,
        space: Space,
        bytes: u32,
    ) -> Result<()> {
        if let Some(barrier) = barrier {
            let ((space, address), bytes) = (self.whole_address(barrier, space)?, self.word(bytes));
            self.emit(Action::MemoryBarrier(space, Step::CompleteBytes), &[address, bytes], &[]);
        }
        Ok(())
    }

    /// The generic address of a space's address 0.
    fn window(&mut self, space: Space) -> Register {
        match space {
            Space::Parameter => self.special(true, Special::Parameters),
            Space::Constant => self.constant(true, self.linker.placement.storage),
            Space::Shared => self.constant(true, SHARED),
            Space::Local => self.constant(true, LOCAL),
            Space::Global | Space::Generic => self.constant(true, 0),
        }
    }

    /// As `whole_address`, and then made generic.
    pub(super) fn generic_address(
        &mut self,
        operand: &Operand<'_>,
        space: Space,
    ) -> Result<Register> {
        let (space, address) = self.whole_address(operand, space)?;
        let window = self.window(space);
        Ok(self.add(window, address))
    }

    pub(super) fn translate(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        let is_own_block = !self.modifiers.contains(&"shared::cluster");
        // Here, `.param` always means the kernel's.
        let space = if self.has("param") { Space::Parameter } else { self.space() };
        if opcode == "isspacep" {
            let [to, address] = exactly(operands)?;
            let address = self.read(address, Type::B64)?;
            let value = self.is_in_space(address, space, is_own_block);
            return self.assign(to, Type::PREDICATE, value);
        }
        let ty = self.ty(if opcode == "cvta" { "u64" } else { "u32 u64" })?;
        let to = if opcode == "mapa" {
            &exactly::<3>(operands)?[0]
        } else {
            &exactly::<2>(operands)?[0]
        };
        let (address, window) = (self.read(&operands[1], ty)?, self.window(space));
        let value = match opcode {
            "getctarank" => {
                let rank =
                    self.rarely(false, &[address], |&[a, ..]| (a & 0xffff_ffff) >> RANK_SHIFT);
                return self.assign(to, Type::B32, rank);
            }
            "mapa" => {
                let rank = self.read(&operands[2], Type::B32)?;
                self.rarely(ty.is_wide(), &[address, rank], |&[address, rank, ..]| {
                    address & (WITHIN_BLOCK | !0xffff_ffff) | (rank & 0xff) << RANK_SHIFT
                })
            }
            _ => match (self.has("to"), space) {
                (_, Space::Generic) => return malformed("it must name a space"),
                (_, Space::Global) => address,
                (true, _) => self.subtract(address, window),
                (false, _) => self.add(address, window),
            },
        };
        self.assign(to, ty, value)
    }

    fn is_in_space(&mut self, address: Register, space: Space, is_own_block: bool) -> Register {
        let (storage, constants) =
            (self.linker.placement.storage, self.linker.module.constant_bytes);
        let specials = [Special::Parameters, Special::ParameterBytes, Special::RankInCluster];
        let [parameters, bytes, rank] = specials.map(|special| self.special(true, special));
        self.rarely(
            false,
            &[address, parameters, bytes, rank],
            move |&[address, parameters, bytes, rank]| {
                let is_constant = address.wrapping_sub(storage) < constants;
                let is_own = (address & 0xffff_ffff) >> RANK_SHIFT == rank;
                u64::from(match space {
                    Space::Shared => is_in(SHARED, address) && (is_own || !is_own_block),
                    Space::Local => is_in(LOCAL, address),
                    Space::Constant => is_constant,
                    Space::Parameter => address.wrapping_sub(parameters) < bytes,
                    _ => !is_in(SHARED, address) && !is_in(LOCAL, address) && !is_constant,
                })
            },
        )
    }

    /// The instructions that only make a GPU faster.
    pub(super) fn hint(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        self.modifiers.clear();
        match operands.first() {
            Some(policy) if opcode == "createpolicy" => {
                let none = self.constant(true, 0);
                self.assign(policy, Type::B64, none)
            }
            _ => Ok(()),
        }
    }
}
