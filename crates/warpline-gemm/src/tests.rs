//! Every kernel, with every vector that the processor has, against scalar loops.

use crate::element::{Element, Real};
use crate::vector::Vector;
use crate::vector::array::Array;
use crate::{Matrices, Product, multiply_with};

const BATCHES: usize = 2;
/// They take both kinds of kernel past the ends of vectors, panels, tiles and parts of sums.
const SIZES: [[usize; 3]; 13] = [
    [1, 1, 1],
    [3, 5, 0],
    [1, 1, 9000],
    [1, 4200, 7],
    [71, 1, 600],
    [2, 37, 4133],
    [4, 133, 259],
    [45, 23, 400],
    [6, 64, 256],
    [7, 17, 3],
    [31, 97, 517],
    [25, 300, 21],
    [530, 33, 5],
];

/// Small integers, whose products are exact in any order. NaN lies between the lines.
struct Operand<T> {
    memory: Vec<T>,
    steps: [usize; 3],
}

impl<T: Element> Operand<T> {
    fn new([rows, columns]: [usize; 2], is_transposed: bool, seed: usize) -> Self {
        let [lines, len] = if is_transposed { [columns, rows] } else { [rows, columns] };
        let lead = len + 3;
        let value = |index: usize| match index % lead < len {
            true => ((index + seed).wrapping_mul(2_654_435_761) >> 13) as u8 as f64 % 5.0 - 2.0,
            false => f64::NAN,
        };
        let count = (BATCHES * lines * lead).saturating_sub(3);
        let memory = (0..count).map(|index| T::narrow(Real::from_f64(value(index)))).collect();
        let [row, column] = if is_transposed { [1, lead] } else { [lead, 1] };
        Self { memory, steps: [lines * lead, row, column] }
    }

    fn index(&self, batch: usize, row: usize, column: usize) -> usize {
        batch * self.steps[0] + row * self.steps[1] + column * self.steps[2]
    }

    fn matrices(&mut self) -> Matrices<T> {
        let [batch, row, column] = self.steps;
        Matrices { start: self.memory.as_mut_ptr(), row, column, batch }
    }
}

fn check_one<V: Vector<Real: Into<f64>>, T: Element<Real = V::Real>>(
    size @ [m, n, k]: [usize; 3],
    transposed: [bool; 2],
    [alpha, beta]: [f64; 2],
) {
    let wide = |value: T| -> f64 { value.widen().into() };
    let narrow = |value| T::narrow(Real::from_f64(value));
    let mut a = Operand::<T>::new([m, k], transposed[0], 1);
    let mut b = Operand::<T>::new([k, n], transposed[1], 2);
    let mut c = Operand::<T>::new([m, n], false, 3);
    let mut expected = c.memory.clone();
    for index in 0..BATCHES * m * n {
        let (batch, row, column) = (index / n / m, index / n % m, index % n);
        let term = |it| {
            wide(a.memory[a.index(batch, row, it)]) * wide(b.memory[b.index(batch, it, column)])
        };
        let place = c.index(batch, row, column);
        expected[place] =
            narrow(alpha * (0..k).map(term).sum::<f64>() + beta * wide(expected[place]));
        if beta == 0.0 {
            c.memory[place] = narrow(f64::NAN);
        }
    }
    let [a, b, results] = [&mut a, &mut b, &mut c].map(Operand::matrices);
    let product = Product { m, n, k, batches: BATCHES, a, b, c: results, alpha, beta };
    // SAFETY: the operands have these sizes, and `check` has asked for the vector.
    unsafe { multiply_with::<V, T>(&product) };
    for (place, (found, expected)) in c.memory.into_iter().zip(expected).enumerate() {
        let [found, expected] = [found, expected].map(wide);
        assert!(
            found == expected || (found.is_nan() && expected.is_nan()),
            "{found} for {expected} at {place} of {size:?}, {transposed:?}, with {} lanes",
            V::LANES
        );
    }
}

fn check<V: Vector<Real: Into<f64>>, T: Element<Real = V::Real>>() {
    for size in SIZES.into_iter().filter(|_| V::is_present()) {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            check_one::<V, T>(size, transposed, [1.0, 0.0]);
            check_one::<V, T>(size, transposed, [-2.0, 0.5]);
        }
    }
}

macro_rules! tests {
    ($($name:ident: $type:ty, $vectors:ident, $widest:literal;)*) => {$(
        #[test]
        fn $name() {
            use crate::vector::$vectors::*;
            check::<Baseline, $type>();
            #[cfg(target_arch = "x86_64")]
            check::<Avx2, $type>();
            #[cfg(avx512)]
            if Avx512::is_present() {
                return check::<Avx512, $type>();
            }
            // The shape of AVX-512's kernels.
            check::<Array<_, $widest, 4>, $type>();
        }
    )*};
}

tests! {
    f32_products_match_scalar_loops: f32, single, 16;
    f64_products_match_scalar_loops: f64, double, 8;
}
#[cfg(feature = "half")]
tests! {
    f16_products_are_rounded_once: half::f16, single, 16;
    bf16_products_are_rounded_once: half::bf16, single, 16;
}
