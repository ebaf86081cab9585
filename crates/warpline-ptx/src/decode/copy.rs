//! Asynchronous copies. Each is complete at once, so only a checker heeds the waits for them.

use warpline_types::Result;

use super::atomic::{REDUCTIONS, TYPES, atomic};
use super::operands::{Fit, literal};
use super::{Decoder, exactly, lacking, malformed};
use crate::instruction::{Access, Action, BulkCopy, Channel, Ordering, Reduction, Register};
use crate::mbarrier::Step;
use crate::tensor_map::{self, ELEMENTS, Field, MAX_RANK};
use crate::text::body::Operand;
use crate::types::{Space, Type};
use crate::warp::Exchange;

impl<'m> Decoder<'_, 'm> {
    pub(super) fn copy(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.needs("async")?;
        let operands = self.without_hints(operands);
        if self.has("prefetch") {
            self.modifiers.clear();
            return Ok(());
        } else if let Some(step) = self.one_of("commit_group wait_group wait_all") {
            let channels: &[_] = match (self.has("bulk"), self.has("read")) {
                (false, _) => &[Channel::Copies],
                (true, true) => &[Channel::BulkReads],
                (true, false) => &[Channel::BulkReads, Channel::BulkWrites],
            };
            return channels.iter().try_for_each(|&channel| self.group(channel, step, operands));
        } else if self.has("bulk") {
            return self.bulk_copy(operands);
        } else if self.has("mbarrier") {
            self.needs("arrive")?;
            let ([barrier], _, space) = (exactly(operands)?, self.ty("b64")?, self.space());
            let ((space, address), one) = (self.whole_address(barrier, space)?, self.word(1));
            self.emit(Action::Entrust(space), &[address], &[]);
            // Otherwise it adds one to the arrivals that are expected, and then arrives.
            if self.has("noinc") {
                self.emit(Action::MemoryBarrier(space, Step::Arrive), &[address, one], &[]);
            }
            return Ok(());
        }
        self.needs("ca cg")?;
        if (self.space(), self.space()) != (Space::Shared, Space::Global) {
            return malformed("it copies from global to shared memory");
        }
        let [to, from, bytes] =
            exactly(if operands.len() == 4 { &operands[..3] } else { operands })?;
        let bytes @ (4 | 8 | 16) = literal(bytes)? else {
            return malformed("it copies 4, 8 or 16 bytes");
        };
        let (all, none) = (self.word(bytes as u32), self.word(0));
        let read = match operands.get(3) {
            None => all,
            Some(flag) if self.type_of(flag) == Some(Type::PREDICATE) => {
                let reads_nothing = self.read(flag, Type::PREDICATE)?;
                self.select(reads_nothing, none, all)
            }
            Some(count) => self.read(count, Type::B32)?,
        };
        let (to, from) =
            (self.whole_address(to, Space::Shared)?, self.whole_address(from, Space::Global)?);
        self.emit(Action::Copy(bytes as usize), &[to.1, from.1, read], &[]);
        Ok(())
    }

    /// `commit_group`, `wait_group` or `wait_all`.
    pub(super) fn group(
        &mut self,
        channel: Channel,
        step: &str,
        operands: &[Operand<'m>],
    ) -> Result<()> {
        let kept = if step == "wait_group" { literal(&exactly::<1>(operands)?[0])? } else { 0 };
        if step != "wait_group" {
            self.emit(Action::Commit(channel), &[], &[]);
        }
        if step != "commit_group" {
            self.emit(Action::Await(channel, kept as usize), &[], &[]);
        }
        Ok(())
    }

    fn bulk_copy(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        let (is_tensor, to, from) = (self.has("tensor"), self.space(), self.space());
        let signals = self.needs("mbarrier::complete_tx::bytes bulk_group")? != "bulk_group";
        let multicasts = self.has("multicast::cluster");
        let is_sound = match (to, from) {
            (Space::Shared, Space::Global) => signals,
            (Space::Shared, Space::Shared) => signals && !multicasts && !is_tensor,
            (Space::Global, Space::Shared) => !signals && !multicasts,
            _ => false,
        };
        self.ignore("tile noftz");
        if let Some(mode) =
            self.modifiers.iter().find(|it| it.starts_with("im2col") || it.starts_with("tile:"))
        {
            return lacking(format_args!("copies in the mode `.{mode}`"));
        }
        let count = 2 + usize::from(!is_tensor) + usize::from(signals) + usize::from(multicasts);
        if !is_sound || operands.len() != count {
            return malformed("its spaces, its way of completing and its operands do not agree");
        }
        let reduction = match self.has("reduce").then(|| self.needs(REDUCTIONS)).transpose()? {
            None => None,
            Some(name) if !is_tensor => Some(Reduction::Typed(atomic(name, self.ty(TYPES)?, to)?)),
            Some(name) => {
                let types = ELEMENTS.iter().map(|it| Type::named(it).filter(|ty| ty.bits > 8));
                Some(Reduction::ByElement(types.map(|ty| atomic(name, ty?, to).ok()).collect()))
            }
        };
        let (mut inputs, mut corner) = (Vec::new(), Vec::new());
        for (operand, space) in operands.iter().zip([to, from]) {
            inputs.push(match is_tensor && space == Space::Global {
                true => self.tensor(operand, &mut corner)?,
                false => self.whole_address(operand, space)?.1,
            });
        }
        let (zero, mut rest) = (self.word(0), operands[2..].iter());
        let mut next = |is_there: bool| is_there.then(|| rest.next()).flatten();
        inputs.extend([
            next(!is_tensor).map_or(Ok(zero), |size| self.read(size, Type::B32))?,
            next(signals)
                .map_or(Ok(zero), |it| self.whole_address(it, Space::Shared).map(|it| it.1))?,
            next(multicasts).map_or(Ok(zero), |mask| self.read_extended(mask, Type::B16))?,
        ]);
        let copy = BulkCopy { to, from, is_tensor, signals, multicasts, reduction };
        self.emit(Action::BulkCopy(Box::new(copy)), &[inputs, corner].concat(), &[]);
        Ok(())
    }

    /// Reads `[map, {x, y}]`, and gives the map's generic address.
    fn tensor(&mut self, operand: &Operand<'m>, corner: &mut Vec<Register>) -> Result<Register> {
        let rank = usize::from(self.needs("1d 2d 3d 4d 5d")?.as_bytes()[0] - b'0');
        let Operand::Address(parts) = operand else {
            return malformed("a tensor must be in brackets");
        };
        let [map, coordinates] = exactly(parts)?;
        *corner = self.read_vector(coordinates, rank, Type::B32, Fit::Exact)?;
        self.generic_address(&Operand::Address(vec![map.clone()]), Space::Generic)
    }

    pub(super) fn tensor_map(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        if self.has("cp_fenceproxy") {
            self.modifiers.clear();
            let [to, from, _] = exactly(operands)?;
            let (to, from) =
                (self.whole_address(to, Space::Global)?, self.whole_address(from, Space::Shared)?);
            let warp = self.constant(false, u32::MAX.into());
            self.emit(Action::Exchange(Exchange::Synchronise), &[warp], &[]);
            for offset in (0..tensor_map::BYTES as i64).step_by(16) {
                let access = |space| Access {
                    is_strong: true,
                    ordering: Some(Ordering::RELAXED),
                    ..Access::plain(space, offset, 8)
                };
                let values = self.results(Action::Load(access(from.0)), &[from.1], 2, true);
                self.emit(Action::Store(access(to.0)), &[to.1, values[0], values[1]], &[]);
            }
            return Ok(());
        }
        self.needs("replace")?;
        self.ignore("tile b1024");
        let (ty, space) = (self.ty("b32 b64")?, self.space());
        let (address, axis, value) = match operands {
            [address, axis, value] => (address, literal(axis)?, value),
            _ => exactly(operands).map(|[address, value]| (address, 0, value))?,
        };
        let Some(axis) = usize::try_from(axis).ok().filter(|&axis| axis < MAX_RANK) else {
            return malformed(format_args!("a tensor has at most {MAX_RANK} axes"));
        };
        let names = "global_address global_stride global_dim box_dim element_stride rank elemtype \
                     interleave_layout swizzle_mode fill_mode";
        let field = match self.needs(names)? {
            "global_address" => Field::Address,
            "global_stride" => Field::Stride(axis),
            "global_dim" => Field::Size(axis),
            "box_dim" => Field::BoxSize(axis),
            "element_stride" => Field::Step(axis),
            "rank" => Field::Rank,
            "elemtype" => Field::Element,
            "interleave_layout" => Field::Interleave,
            "swizzle_mode" => Field::Swizzle,
            _ => Field::Fill,
        };
        let ((offset, element_bytes), (space, address)) =
            (field.place(), self.whole_address(address, space)?);
        let value = self.read(value, ty)?;
        let value = self.resize(value, false, element_bytes == 8);
        let access = Access::plain(space, offset as i64, element_bytes);
        self.emit(Action::Store(access), &[address, value], &[]);
        Ok(())
    }
}
