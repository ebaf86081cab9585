//! The instructions of tensor cores.

use warpline_types::Result;

use super::operands::{Fit, literal};
use super::{Decoder, exactly, lacking, malformed};
use crate::instruction::{Action, Channel, Register};
use crate::matrix::{Arithmetic, Factor, Fragment, Layout, Movement, Product, Role, Transfer};
use crate::number::{Format, Rounding};
use crate::text::body::Operand;
use crate::types::{Class, Space, Type};

const FACTORS: &str = "f16 bf16 tf32 f64 e4m3 e5m2 s8 u8 s4 u4 b1";
const SUMS: &str = "f32 f16 s32 f64";

/// The type of the registers that hold such elements.
fn register_type(ty: Type) -> Type {
    if ty.is_wide() { Type::B64 } else { Type::B32 }
}

impl<'m> Decoder<'_, 'm> {
    /// The three sizes in `m16n8k16`.
    fn shape(&mut self) -> Result<[usize; 3]> {
        let parse = |name: &str| {
            let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
        };
        match self.take(&mut |it| parse(it).is_some()).and_then(parse) {
            Some(shape) if shape.iter().all(|&size| size <= 512) => Ok(shape),
            _ => malformed("it needs a shape"),
        }
    }

    fn is_row_major(&mut self) -> Result<bool> {
        Ok(self.needs("row col")? == "row")
    }

    /// `block` products at a time are added, with so many bits after the greatest one's leading bit.
    fn arithmetic(
        &mut self,
        [d, a, b, c]: [Type; 4],
        block: usize,
        bits: i32,
    ) -> Result<Arithmetic> {
        let are = |class: Class| c.class == class && d.class == class;
        let is_sum = |ty: Type| matches!(ty.format(), Some(Format::F32 | Format::F16));
        Ok(match (a.format(), b.format()) {
            _ if a.bits != b.bits || (a != b && a.bits > 8) => {
                return malformed("the factors' types differ");
            }
            (None, None) if are(Class::Signed) && a.bits == 1 => {
                self.needs("popc")?;
                Arithmetic::Bits { is_and: self.needs("and xor")? == "and" }
            }
            (None, None) if are(Class::Signed) => {
                Arithmetic::Integers { saturates: self.has("satfinite") }
            }
            (Some(Format::F64), _) if are(a.class) => {
                Arithmetic::Doubles(self.rounding().unwrap_or(Rounding::Even))
            }
            (Some(_), Some(_)) if !a.is_wide() && is_sum(c) && is_sum(d) => {
                Arithmetic::Reals { block, bits }
            }
            _ => return malformed("the types of the factors and of the sum do not agree"),
        })
    }

    fn read_fragment(
        &mut self,
        operand: &Operand<'m>,
        fragment: Fragment,
    ) -> Result<Vec<Register>> {
        self.read_vector(operand, fragment.registers, register_type(fragment.ty), Fit::Exact)
    }

    /// `inputs` has the factors and the sum, and `extras` the three that [`Product`] ends with.
    fn product(
        &mut self,
        product: Product,
        to: &Operand<'m>,
        inputs: [Vec<Register>; 3],
        extras: [Register; 3],
    ) -> Result<()> {
        let (Fragment { registers, ty, .. }, inputs) =
            (product.d, [inputs.concat(), extras.to_vec()].concat());
        let values =
            self.results(Action::Product(Box::new(product)), &inputs, registers, ty.is_wide());
        self.assign_vector(to, register_type(ty), &values, Fit::Exact)
    }

    /// A product whose operands `d`, `a`, `b` and `c` are all in registers.
    fn of_registers(
        &mut self,
        operands: &[Operand<'m>; 4],
        [d, a, b, c]: [Fragment; 4],
        arithmetic: Arithmetic,
        sparsity: Option<[Register; 2]>,
    ) -> Result<()> {
        let read =
            |it: &mut Self, index: usize, fragment| it.read_fragment(&operands[index], fragment);
        let inputs = [read(self, 1, a)?, read(self, 2, b)?, read(self, 3, c)?];
        let (a, b, one) = (Factor::of(a), Factor::of(b), self.word(1));
        let [metadata, selector] = sparsity.unwrap_or([one; 2]);
        self.product(
            Product { a, b, c, d, arithmetic },
            &operands[0],
            inputs,
            [one, metadata, selector],
        )
    }

    pub(super) fn mma(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("sync aligned");
        let is_sparse = self.one_of("sp sp::ordered_metadata").is_some();
        let (shape @ [m, n, k], orders) =
            (self.shape()?, [self.is_row_major()?, self.is_row_major()?]);
        let types @ [d, a, b, c] =
            [self.ty(SUMS)?, self.ty(FACTORS)?, self.ty(FACTORS)?, self.ty(SUMS)?];
        let arithmetic = match self.arithmetic(types, k, 25)? {
            Arithmetic::Reals { .. } if a.bits == 8 && !is_sparse => Arithmetic::Widened,
            other => other,
        };
        let stored = k >> u32::from(is_sparse);
        let is_known = match (m, stored * a.bits as usize) {
            (8, 64) => a.format() == Some(Format::F16) && !is_sparse,
            (8, 128) => a.is_integer() && !is_sparse,
            (8 | 16, 256) | (16, 512 | 1024) if a.is_wide() => !is_sparse,
            (16, 128 | 256) => !(a.is_wide() || is_sparse && a.bits == 1),
            _ => false,
        };
        let is_in_quads = (m, k, a.bits) == (8, 4, 16);
        if !is_known || n != 8 || !(is_in_quads || orders == [true, false]) {
            return lacking("this shape for these types");
        }
        let fragments = match is_in_quads {
            true => [
                (Role::Sum, d, true),
                (Role::A, a, orders[0]),
                (Role::B, b, orders[1]),
                (Role::Sum, c, true),
            ]
            .map(|(role, ty, is_row_major)| Fragment::in_quads(role, ty, is_row_major)),
            false => [
                (Role::Sum, d, shape),
                (Role::A, a, [m, n, stored]),
                (Role::B, b, shape),
                (Role::Sum, c, shape),
            ]
            .map(|(role, ty, shape)| Fragment::in_tiles(role, ty, shape)),
        };
        if !is_sparse {
            return self.of_registers(exactly(operands)?, fragments, arithmetic, None);
        }
        let [main @ .., metadata, selector] = exactly::<6>(operands)?;
        let sparsity = [self.read(metadata, Type::B32)?, self.word(literal(selector)? as u32)];
        self.of_registers(main, fragments, arithmetic, Some(sparsity))
    }

    pub(super) fn wmma(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("sync aligned");
        let (kind, shape) = (self.needs("load store mma")?, self.shape()?);
        let fragment = |role: Role, ty: Type| {
            let is_known = match (shape, role) {
                ([16, 16, 16] | [8, 32, 16] | [32, 8, 16], Role::Sum) => !ty.is_wide(),
                ([16, 16, 16] | [8, 32, 16] | [32, 8, 16], _) => {
                    ty.bits == 16 || (ty.bits == 8 && ty.is_integer())
                }
                ([16, 16, 8], _) => ty.bits == 32 && !ty.is_integer(),
                ([8, 8, 4], _) => ty.is_wide(),
                ([8, 8, 32 | 128], Role::Sum) => ty.is_integer(),
                ([8, 8, k @ (32 | 128)], _) => k * ty.bits as usize == 128,
                _ => false,
            };
            if !is_known {
                return lacking("this shape for this type");
            }
            let mut fragment = Fragment::in_tiles(role, ty, shape);
            // These have room for each element more than once.
            if role != Role::Sum && ty.format() == Some(Format::F16) {
                fragment.registers = 8;
            }
            Ok(fragment)
        };
        if kind == "mma" {
            let _ = (self.is_row_major()?, self.is_row_major()?);
            let (d, half) = (self.ty(SUMS)?, Type::new(Class::Real(Format::F16), 16));
            let names_factors = self.modifiers.iter().filter_map(|it| Type::named(it)).count() > 1;
            let (a, b) =
                if names_factors { (self.ty(FACTORS)?, self.ty(FACTORS)?) } else { (half, half) };
            let c = self.ty(SUMS)?;
            // Hopper takes two steps for `tf32`.
            let arithmetic =
                self.arithmetic([d, a, b, c], if a.bits == 32 { 4 } else { shape[2] }, 25)?;
            let fragments = [
                fragment(Role::Sum, d)?,
                fragment(Role::A, a)?,
                fragment(Role::B, b)?,
                fragment(Role::Sum, c)?,
            ];
            return self.of_registers(exactly(operands)?, fragments, arithmetic, None);
        }
        let (role, ty) = match self.needs(if kind == "load" { "a b c" } else { "d" })? {
            "a" => (Role::A, self.ty(FACTORS)?),
            "b" => (Role::B, self.ty(FACTORS)?),
            _ => (Role::Sum, self.ty(SUMS)?),
        };
        let (fragment, is_row_major) = (fragment(role, ty)?, self.is_row_major()?);
        if ty.bits < 8 && is_row_major != (role == Role::A) {
            return malformed("elements smaller than a byte must lie along k");
        }
        let stride = match operands.get(2) {
            Some(stride) if operands.len() == 3 => self.read(stride, Type::B32)?,
            _ => exactly::<2>(operands)
                .map(|_| self.word(fragment.size[usize::from(is_row_major)] as u32))?,
        };
        let movement = Movement::Fragment { fragment, is_row_major };
        self.transfer(movement, kind == "store", exactly(&operands[..2])?, stride)
    }

    fn transfer(
        &mut self,
        movement: Movement,
        stores: bool,
        operands: &[Operand<'m>; 2],
        stride: Register,
    ) -> Result<()> {
        let (count, ty) = match movement {
            Movement::Fragment { fragment, .. } => (fragment.registers, register_type(fragment.ty)),
            Movement::Rows { count, .. } => (count, Type::B32),
            Movement::Transpose => (1, Type::B32),
        };
        let (address, values) = (&operands[usize::from(!stores)], &operands[usize::from(stores)]);
        let (space, address) = match movement {
            Movement::Transpose => (Space::Generic, self.read(address, ty)?),
            _ => {
                let space = self.space();
                self.whole_address(address, space)?
            }
        };
        let (action, mut inputs) = (
            Action::Transfer(Box::new(Transfer { space, stores, movement })),
            vec![address, stride],
        );
        if stores {
            inputs.extend(self.read_vector(values, count, ty, Fit::Exact)?);
            self.emit(action, &inputs, &[]);
            return Ok(());
        }
        let found = self.results(action, &inputs, count, ty.is_wide());
        self.assign_vector(values, ty, &found, Fit::Exact)
    }

    pub(super) fn move_matrix(&mut self, opcode: &str, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("sync aligned");
        self.needs("m8n8").and(self.ty("b16"))?;
        let movement = match opcode {
            "movmatrix" => self.needs("trans").map(|_| Movement::Transpose)?,
            _ => {
                let count = usize::from(self.needs("x1 x2 x4")?.as_bytes()[1] - b'0');
                Movement::Rows { count, transposes: self.has("trans") }
            }
        };
        let unused = self.word(0);
        self.transfer(movement, opcode == "stmatrix", exactly(operands)?, unused)
    }

    /// Each warp computes its 16 rows at once, so the fences have nothing to do.
    pub(super) fn wgmma(&mut self, operands: &[Operand<'m>]) -> Result<()> {
        self.ignore("sync aligned");
        match self.needs("mma_async fence commit_group wait_group")? {
            "fence" => return Ok(()),
            "mma_async" => {}
            step => return self.group(Channel::Products, step, operands),
        }
        let (is_sparse, [m, n, k]) = (self.has("sp"), self.shape()?);
        let (d, a, b) = (self.ty(SUMS)?, self.ty(FACTORS)?, self.ty(FACTORS)?);
        // With 8-bit reals, Hopper keeps only 13 bits of each sum.
        let arithmetic = self.arithmetic([d, a, b, d], k, if a.bits == 8 { 13 } else { 25 })?;
        let stored = k >> u32::from(is_sparse);
        let is_known = matches!(a.bits, 8 | 16 | 32) || (a.bits == 1 && !is_sparse);
        if m != 64
            || n % 8 != 0
            || !(8..=256).contains(&n)
            || stored * a.bits as usize != 256
            || !is_known
        {
            return lacking("this shape for these types");
        }
        let [to, left, right, rest @ ..] = operands else {
            return malformed("it has too few operands");
        };
        let is_in_shared = !matches!(left, Operand::Vector(_));
        let (signs, orders) = (
            if a.is_integer() { 0 } else { 2 },
            if a.bits == 16 { 1 + usize::from(is_in_shared) } else { 0 },
        );
        let skipped = 2 * usize::from(is_sparse);
        if rest.len() != skipped + 1 + signs + orders {
            return malformed(format_args!("it takes {} operands", 4 + skipped + signs + orders));
        }
        let options: Vec<u64> = rest[skipped + 1..].iter().map(literal).collect::<Result<_>>()?;
        let (signs, orders) = options.split_at(signs);
        let in_shared = |fragment, order: Option<&u64>| Fragment {
            layout: Layout::Shared { is_along_k: order.is_none_or(|&it| it == 0) },
            registers: 1,
            ..fragment
        };
        let mut a = Fragment::in_tiles(Role::A, a, [16, n, stored]);
        let b = in_shared(Fragment::in_tiles(Role::B, b, [16, n, k]), orders.last());
        let d = Fragment::in_tiles(Role::Sum, d, [16, n, k]);
        let left = match is_in_shared {
            true => {
                a = in_shared(a, orders.first());
                vec![self.read(left, Type::B64)?]
            }
            false => self.read_fragment(left, a)?,
        };
        let inputs = [left, vec![self.read(right, Type::B64)?], self.read_fragment(to, d)?];
        let mut extras = [self.read(&rest[skipped], Type::PREDICATE)?; 3];
        if is_sparse {
            extras[1..].copy_from_slice(&[
                self.read(&rest[0], Type::B32)?,
                self.word(literal(&rest[1])? as u32),
            ]);
        }
        let factor = |fragment, index: usize| Factor {
            fragment,
            is_negated: signs.get(index).is_some_and(|&it| it != 1),
        };
        self.product(
            Product { a: factor(a, 0), b: factor(b, 1), c: d, d, arithmetic },
            to,
            inputs,
            extras,
        )
    }
}
