//! Texture fetches and surface accesses, through objects.

use warpline_types::Result;

use super::atomic::atomic;
use super::operands::{Fit, pair};
use super::{Decoder, exactly, lacking, malformed};
use crate::instruction::{Action, Register};
use crate::number::quick;
use crate::operation::fast;
use crate::text::body::Operand;
use crate::texture::{Geometry, Level, Outside, Query, Request};
use crate::types::{Space, Type};

impl<'m> Decoder<'_, 'm> {
    /// Reads `[object, {coordinates}]` into the five inputs that requests start with.
    fn place_in_image(
        &mut self,
        operand: &Operand<'m>,
        ty: Type,
    ) -> Result<(Geometry, Vec<Register>)> {
        let name = self.needs("1d 2d 3d a1d a2d cube acube")?;
        let (is_layered, is_cube) = (name.starts_with('a'), name.ends_with("cube"));
        let axes = if is_cube { 3 } else { usize::from(name.as_bytes()[name.len() - 2] - b'0') };
        let Operand::Address(parts) = operand else {
            return malformed("an operand must be in brackets");
        };
        let [object, coordinates] = &parts[..] else {
            return lacking("samplers apart from their textures");
        };
        let count = (axes + usize::from(is_layered)).next_power_of_two();
        let (elements, zero) = (self.elements(coordinates, count)?, self.word(0));
        let layer = if is_layered { self.read(&elements[0], Type::B32)? } else { zero };
        let mut inputs = vec![self.read(object, Type::B64)?, layer];
        inputs.extend(self.read_all(&elements[usize::from(is_layered)..][..axes], ty)?);
        inputs.resize(5, zero);
        Ok((Geometry { axes, is_cube }, inputs))
    }

    /// `tex`, or `tld4` if it `gathers`.
    pub(super) fn fetch(&mut self, gathers: bool, operands: &[Operand<'m>]) -> Result<()> {
        self.needs("v4 v2")?;
        let (ty, coordinate) = (self.ty("f32 u32 s32 f16 f16x2")?, self.ty("f32 s32")?);
        let mode = if gathers {
            self.needs("r g b a")?
        } else {
            self.one_of("base level grad").unwrap_or("")
        };
        let [to, from, details @ ..] = operands else {
            return malformed("these are not its operands");
        };
        let (geometry, mut inputs) = self.place_in_image(from, coordinate)?;
        let (zero, is_integer) = (self.word(0), coordinate != Type::F32);
        let fetch = |level| Request::Fetch { geometry, is_integer, level };
        let request = match (mode, details) {
            ("r" | "g" | "b" | "a", []) => {
                Request::Gather(geometry, "rgba".find(mode).unwrap_or(0))
            }
            ("" | "base", []) => {
                inputs.push(zero);
                fetch(Level::Given)
            }
            ("level", [level]) => {
                inputs.push(self.read(level, coordinate)?);
                fetch(Level::Given)
            }
            ("grad", [_, _]) => {
                for step in details {
                    let count = geometry.axes.next_power_of_two();
                    let mut step = self.read_vector(step, count, Type::F32, Fit::Exact)?;
                    step.resize(3, zero);
                    inputs.extend(step);
                }
                fetch(Level::FromSteps)
            }
            _ => return lacking("fetches with an offset or a depth to compare"),
        };
        let mut values = self.results(Action::Image(request), &inputs, 4, false);
        if ty.bits == 16 {
            for value in &mut values {
                *value = self.compute(
                    fast!(|a: f32| -> u32 { quick::to_half(a) }).or("to_half(a)"),
                    &[*value],
                );
            }
        }
        if ty.is_pair {
            values = values.chunks(2).map(|both| self.pack(both, 16)).collect();
        }
        let ([to, is_resident], yes) = (pair(to), self.word(1));
        self.assign_vector(to, ty, &values, Fit::Exact)?;
        self.assign(is_resident, Type::PREDICATE, yes)
    }

    pub(super) fn query(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        let query = match self
            .needs("width height depth array_size num_mipmap_levels normalized_coords")?
        {
            "width" => Query::Size(0),
            "height" => Query::Size(1),
            "depth" => Query::Size(2),
            "array_size" => Query::Layers,
            "num_mipmap_levels" => Query::Levels,
            _ => Query::IsNormalised,
        };
        let ty = self.ty("b32")?;
        let level = if self.has("level") {
            self.read(&exactly::<3>(operands)?[2], ty)?
        } else {
            exactly::<2>(operands).map(|_| self.word(0))?
        };
        let object = self.whole_address(&operands[1], Space::Generic)?.1;
        let value =
            self.results(Action::Image(Request::Query(query)), &[object, level], 1, false)[0];
        self.assign(&operands[0], ty, value)
    }

    pub(super) fn surface(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        self.needs("b")?;
        self.ignore("ca cg cs cv wb wt");
        let outside = match self.needs("trap clamp zero")? {
            "trap" => Outside::Trap,
            "clamp" => Outside::Clamp,
            _ => Outside::Zero,
        };
        let ([first, second], count) = (exactly(operands)?, self.vector());
        let (place, values) = if opcode == "suld" { (second, first) } else { (first, second) };
        let ty =
            self.ty(if opcode == "sured" { "u32 s32 b32 u64 s64" } else { "b8 b16 b32 b64" })?;
        let (bytes, mut inputs) = (ty.bytes() as usize, self.place_in_image(place, Type::B32)?.1);
        let request = match opcode {
            _ if bytes * count > 16 || (opcode == "sured" && count > 1) => {
                return malformed("it is too wide");
            }
            "suld" => {
                let load = Action::Image(Request::Load(bytes, outside));
                let found = self.results(load, &inputs, count, ty.is_wide());
                return self.assign_vector(values, ty, &found, Fit::Wider);
            }
            "sust" => Request::Store(bytes, outside),
            _ => Request::Reduce(
                atomic(self.needs("add min max and or")?, ty, Space::Global)?,
                outside,
            ),
        };
        inputs.extend(self.read_vector(values, count, ty, Fit::Wider)?);
        self.emit(Action::Image(request), &inputs, &[]);
        Ok(())
    }
}
