//! Texture fetching as the CUDA programming guide gives it, formula by formula.

use warpline::{AddressMode, ArrayFormat, ArrayShape, Filter};

use crate::cases::{Case, Fetch, Inputs};
use crate::support::is_cube;

pub struct Model<'a> {
    pub case: &'a Case,
    pub inputs: &'a Inputs,
}

impl Model<'_> {
    fn decoded(&self, bytes: &[u8]) -> f64 {
        let two = || [bytes[0], bytes[1]];
        let four = || [bytes[0], bytes[1], bytes[2], bytes[3]];
        let (value, most): (f64, f64) = match self.case.descriptor.format() {
            ArrayFormat::U8 => (bytes[0].into(), 255.0),
            ArrayFormat::I8 => ((bytes[0] as i8).into(), 127.0),
            ArrayFormat::U16 => (u16::from_ne_bytes(two()).into(), 65535.0),
            ArrayFormat::I16 => (i16::from_ne_bytes(two()).into(), 32767.0),
            ArrayFormat::U32 => return u32::from_ne_bytes(four()).into(),
            ArrayFormat::I32 => return i32::from_ne_bytes(four()).into(),
            ArrayFormat::F16 => {
                let bits = i32::from(u16::from_ne_bytes(two()));
                let (exponent, fraction) = (bits >> 10 & 31, f64::from(bits & 1023) / 1024.0);
                let size =
                    (f64::from(exponent.min(1)) + fraction) * 2f64.powi(exponent.max(1) - 15);
                return if bits >> 15 == 1 { -size } else { size };
            }
            _ => return f32::from_ne_bytes(four()).into(),
        };
        if self.case.sampling.normalized_reads { (value / most).max(-1.0) } else { value }
    }

    /// T[i, j, k].
    fn texel(&self, level: usize, index: [i64; 3], channel: usize) -> f64 {
        let (size, mut offset) = (self.case.size(level), 0);
        for axis in (0..3).rev() {
            let (n, i) = (size[axis] as i64, index[axis]);
            let i = match self.case.sampling.address_modes[axis] {
                _ if (0..n).contains(&i) => i,
                AddressMode::Wrap => i.rem_euclid(n),
                AddressMode::Mirror if i.div_euclid(n) % 2 == 0 => i.rem_euclid(n),
                AddressMode::Mirror => n - 1 - i.rem_euclid(n),
                AddressMode::Border => return 0.0,
                _ => i.clamp(0, n - 1),
            };
            offset = offset * size[axis] + i as usize;
        }
        let descriptor = self.case.descriptor;
        let start = (offset * descriptor.channels() + channel) * descriptor.format().byte_len();
        self.decoded(&self.inputs.levels[level][start..])
    }

    /// A point in texels of a level. A layer or face is the whole number in z.
    fn position(&self, point: [f32; 4], level: usize) -> [f64; 3] {
        let ([x, y, z, w], size) = (point.map(f64::from), self.case.size(level));
        if is_cube(self.case.shape()) {
            let (face, m, s, t) = match (x.abs() > y.abs().max(z.abs()), y.abs() > z.abs()) {
                (true, _) if x >= 0.0 => (0.0, x, -z, -y),
                (true, _) => (1.0, -x, z, -y),
                (_, true) if y >= 0.0 => (2.0, y, x, z),
                (_, true) => (3.0, -y, x, -z),
                _ if z >= 0.0 => (4.0, z, x, -y),
                _ => (5.0, -z, -x, -y),
            };
            let [s, t] = [s, t].map(|it| (it / m + 1.0) / 2.0 * size[0] as f64);
            return [s, t, 6.0 * w + face];
        }
        let mut position =
            if self.case.shape() == ArrayShape::LayeredD1 { [x, 0.0, y] } else { [x, y, z] };
        if self.case.sampling.normalized_coordinates {
            (0..self.case.axes()).for_each(|axis| position[axis] *= size[axis] as f64);
        }
        position
    }

    /// i, j and k, and the weights α, β and γ in fixed point with 8 fractional bits.
    fn footprint(&self, position: [f64; 3], filter: Filter) -> ([i64; 3], [f64; 3]) {
        let shifted: [f64; 3] = std::array::from_fn(|axis| match filter {
            Filter::Linear if axis < self.case.axes() => {
                ((position[axis] - 0.5) * 256.0 + 0.5).floor() / 256.0
            }
            _ => position[axis].floor(),
        });
        (shifted.map(|x| x.floor() as i64), shifted.map(|x| x - x.floor()))
    }

    fn filtered(&self, point: [f32; 4], level: usize, channel: usize) -> f64 {
        let ([i, j, k], [a, b, c]) =
            self.footprint(self.position(point, level), self.case.sampling.filter);
        let t = |i, j, k| self.texel(level, [i, j, k], channel);
        let plane = |k| {
            (1.0 - a) * (1.0 - b) * t(i, j, k)
                + a * (1.0 - b) * t(i + 1, j, k)
                + (1.0 - a) * b * t(i, j + 1, k)
                + a * b * t(i + 1, j + 1, k)
        };
        (1.0 - c) * plane(k) + c * plane(k + 1)
    }

    /// One channel of the fetch at the point with this index.
    pub fn value(&self, index: usize, channel: usize) -> f64 {
        let (point, step) = (self.inputs.points[index], f64::from(self.inputs.steps[index]));
        let width = self.case.size(0)[0] as f64;
        let level = match self.case.fetch {
            Fetch::Plain | Fetch::Index => 0.0,
            Fetch::Level => step,
            Fetch::Gradient if is_cube(self.case.shape()) => (step / 8.0 * width).log2(),
            Fetch::Gradient => (step * width).log2(),
            Fetch::Gather => {
                let ([i, j, _], _) = self.footprint(self.position(point, 0), Filter::Linear);
                let [right, down] = [[0, 1], [1, 1], [1, 0], [0, 0]][channel];
                return self.texel(0, [i + right, j + down, 0], step as usize);
            }
        };
        let level = level.clamp(0.0, (self.case.descriptor.levels() - 1) as f64);
        let at = |level: f64| self.filtered(point, level as usize, channel);
        match self.case.sampling.level_filter {
            Filter::Linear => {
                let share = (level.fract() * 256.0).floor() / 256.0;
                (1.0 - share) * at(level.floor()) + share * at(level.ceil())
            }
            _ => at(level.round()),
        }
    }
}
