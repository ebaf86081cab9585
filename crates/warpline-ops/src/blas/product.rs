//! The matrix product over plain views, which `gemm`, convolutions and recurrent layers share.
//!
//! This file checks a product against its memory and chooses who computes it. The files beside it
//! trust those checks.

use warpline::{DeviceView, DeviceViewMut, ErrorKind, Result, Stream};

use super::{cuda, host, long, opencl, portable};
use crate::error::bail;
use crate::strategy::{Products, Strategy};
use crate::vendor::cublas::Workspace;
use crate::{Float, Precision};

/// Where the elements of a batch of matrices lie in a view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strides {
    /// Whether the columns are contiguous, and not the rows.
    pub transposed: bool,
    /// From one contiguous line to the next.
    pub lead: usize,
    /// From one matrix to the next. With 0, all products share one input.
    pub batch: usize,
}

impl Strides {
    /// Element `(i, j)` is at `i * lead + j`.
    pub fn rows(lead: usize) -> Self {
        Self { transposed: false, lead, batch: 0 }
    }

    /// Element `(i, j)` is at `j * lead + i`: the transpose of what is stored.
    pub fn columns(lead: usize) -> Self {
        Self { transposed: true, lead, batch: 0 }
    }

    pub fn with_batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// From one row to the next, and from one column to the next.
    pub(super) fn steps(self) -> [usize; 2] {
        if self.transposed { [1, self.lead] } else { [self.lead, 1] }
    }

    fn flipped(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// The elements from the first to the last, unless the lines overlap or that overflows.
    fn span(self, batches: usize, rows: usize, columns: usize) -> Option<usize> {
        let (lines, width) = if self.transposed { (columns, rows) } else { (rows, columns) };
        if batches == 0 || lines == 0 || width == 0 {
            return Some(0);
        }
        let last = (lines - 1).checked_mul(self.lead)?;
        let last = last.checked_add((batches - 1).checked_mul(self.batch)?)?;
        last.checked_add(width).filter(|_| width <= self.lead)
    }
}

/// `c = alpha * a * b + beta * c`, `batches` times, where `a` is `m` by `k` and `b` is `k` by `n`.
///
/// With `beta` 0, `c` is not read. With `alpha` or `k` 0, `a` and `b` are not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub batches: usize,
    pub a: Strides,
    pub b: Strides,
    pub c: Strides,
    pub alpha: f64,
    pub beta: f64,
    pub precision: Precision,
}

impl Product {
    /// One plain product of dense row-major matrices. Change the rest with `..Product::new(..)`.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        let [a, b, c] = [k, n, n].map(Strides::rows);
        Self { m, n, k, batches: 1, a, b, c, alpha: 1.0, beta: 0.0, precision: Precision::Full }
    }

    /// Queues it. Each view starts at its first element, and may go on past its last.
    pub fn run<T: Float>(
        &self,
        stream: &Stream,
        a: DeviceView<'_, T>,
        b: DeviceView<'_, T>,
        c: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        self.run_in(&mut Workspace::default(), stream, a, b, c)
    }

    /// As [`run`](Self::run), for a series of products: a graph would keep a workspace for each.
    pub fn run_in<T: Float>(
        &self,
        workspace: &mut Workspace,
        stream: &Stream,
        a: DeviceView<'_, T>,
        b: DeviceView<'_, T>,
        c: DeviceViewMut<'_, T>,
    ) -> Result<()> {
        let [a_span, b_span, c_span] = self.spans([a.len(), b.len(), c.len()])?;
        let (a, b, mut c) = (a.slice(..a_span)?, b.slice(..b_span)?, c.into_slice(..c_span)?);
        if c.is_empty() {
            return Ok(());
        }
        let (product, a, b) = self.normalised::<T, _>(a, b);
        if let Some(len) = product.part_len::<T>(stream) {
            return long::multiply(stream, workspace, &product, len, (a, b, c));
        }
        let by_library = match Strategy::of(stream.device()).products {
            Products::Host if host::suits(stream) => {
                // SAFETY: the product was checked against the views, and is not empty.
                return unsafe { host::multiply(stream, &product, (a, b, c)) };
            }
            _ if product.k == 0 => None,
            // SAFETY: the same.
            Products::Cublas => unsafe {
                cuda::multiply(stream, workspace, &product, (a, b, c.as_view_mut()))
            },
            // SAFETY: the same.
            Products::Clblast => unsafe {
                opencl::multiply(stream, &product, a, b, c.as_view_mut())
            },
            Products::Host | Products::Portable => None,
        };
        // SAFETY: the product was checked against the views.
        or_else(by_library, || unsafe { portable::multiply(stream, &product, a, b, c) })
    }

    /// The terms in a part of each sum, if the sums are too long to be right as a whole.
    fn part_len<T: Float>(&self, stream: &Stream) -> Option<usize> {
        let strategy = Strategy::of(stream.device());
        if strategy.short_loops {
            return Some(portable::terms_in_short_loops(self)).filter(|&most| self.k > most);
        }
        if size_of::<T>() == 8 || self.k <= long::PLAIN_TERMS {
            return None;
        }
        let (whole, part) = match strategy.products {
            Products::Cublas => (cuda::most_terms(self), long::PLAIN_TERMS),
            Products::Clblast if opencl::suits(stream, self) => {
                (long::PLAIN_TERMS, long::PLAIN_TERMS)
            }
            // The portable kernels are accurate at any length, but parts let more threads work.
            _ => (host::MOST_TERMS, host::MOST_TERMS),
        };
        (self.k > whole).then_some(part)
    }

    /// How much of `a`, `b` and `c` it uses, if they are that long and the results do not overlap.
    pub(super) fn spans(&self, lengths: [usize; 3]) -> Result<[usize; 3]> {
        let Self { m, n, k, batches, a, b, c, .. } = *self;
        let spans = [a.span(batches, m, k), b.span(batches, k, n), c.span(batches, m, n)];
        let width = if c.transposed { m } else { n };
        let in_turn = c.span(1, m, n).is_some_and(|one| one <= c.batch);
        let side_by_side = width <= c.batch
            && Strides::rows(c.batch).span(1, batches, width).is_some_and(|all| all <= c.lead);
        match spans {
            [Some(a), Some(b), Some(c)]
                if [a, b, c].iter().zip(lengths).all(|(&span, len)| span <= len)
                    && (batches <= 1 || in_turn || side_by_side) =>
            {
                Ok([a, b, c])
            }
            _ => bail!(InvalidInput, "{self:?} does not fit views of {lengths:?} elements"),
        }
    }

    /// The same product in the form that the other files take: `c` is not transposed, `k` is 0
    /// where `alpha` is, a batch that can be one tall product is one, and a stride that is never
    /// stepped is small.
    pub(super) fn normalised<T: Float, V>(&self, a: V, b: V) -> (Self, V, V) {
        let mut product = *self;
        let (a, b) = if self.c.transposed {
            (product.m, product.n) = (self.n, self.m);
            [product.a, product.b, product.c] = [self.b, self.a, self.c].map(Strides::flipped);
            (b, a)
        } else {
            (a, b)
        };
        if T::from_f64(self.alpha) == T::ZERO || self.k == 0 {
            (product.alpha, product.k) = (0.0, 0);
        }
        let follows = |s: Strides| !s.transposed && product.m.checked_mul(s.lead) == Some(s.batch);
        if product.b.batch == 0 && follows(product.a) && follows(product.c) {
            (product.m, product.batches) = (product.m * product.batches, 1);
        }
        let Self { m, n, k, batches, .. } = product;
        let all = [(&mut product.a, m, k), (&mut product.b, k, n), (&mut product.c, m, n)];
        for (strides, rows, columns) in all {
            let (lines, width) = if strides.transposed { (columns, rows) } else { (rows, columns) };
            if lines == 1 {
                strides.lead = width;
            }
            if rows == 0 || columns == 0 {
                *strides = Strides::rows(0);
            }
            if batches == 1 {
                strides.batch = 0;
            }
        }
        (product, a, b)
    }
}

/// What a vendor library did, or `fallback` if there is none or it refused. Refusals come before
/// any work, and a fault of the device stops `fallback` too.
pub(super) fn or_else(
    by_library: Option<Result<()>>,
    fallback: impl FnOnce() -> Result<()>,
) -> Result<()> {
    use ErrorKind::{Driver, OutOfMemory, Unsupported};
    match by_library {
        Some(Err(refusal)) if matches!(refusal.kind(), Driver | OutOfMemory | Unsupported) => {
            fallback().map_err(|error| error.about(format_args!("{refusal}, and then")))
        }
        Some(outcome) => outcome,
        None => fallback(),
    }
}
