//! Transforms on the host, through `rustfft` and `realfft`. Threads share out the rows or columns
//! of one axis after another.

use std::sync::{Arc, Mutex};

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};
use warpline::{DeviceView, DeviceViewMut, Element, Result, Stream};
use warpline_sys::workers;

use super::Complex;
use super::problem::{Axis, Kind, Problem};
use crate::Float;
use crate::cache::{Cache, lock};
use crate::float::Real;

/// Fewer points than this are not worth waking a thread for.
const POINTS_FOR_A_THREAD: usize = 1 << 14;
/// The columns that are transformed together, so that whole cache lines are read.
const COLUMNS: usize = 16;
/// The plans of each kind that are kept. The manual states it.
const PLANS: usize = 32;

/// The plans for one float type, by length. A planner keeps all it has made, so none is kept.
pub(super) struct Plans<T> {
    complex: Cache<(usize, bool), Arc<dyn Fft<T>>>,
    from_real: Cache<usize, Arc<dyn RealToComplex<T>>>,
    to_real: Cache<usize, Arc<dyn ComplexToReal<T>>>,
}

/// A float type that has plans.
pub(super) trait Planned: Float + FftNum {
    fn plans() -> &'static Plans<Self>;
}

macro_rules! planned {
    ($($type:ty),*) => {$(
        impl Planned for $type {
            fn plans() -> &'static Plans<Self> {
                static KEPT: Plans<$type> = Plans {
                    complex: Cache::with_capacity(PLANS),
                    from_real: Cache::with_capacity(PLANS),
                    to_real: Cache::with_capacity(PLANS),
                };
                &KEPT
            }
        }
    )*};
}

planned!(f32, f64);

/// The views have the problem's lengths.
pub(super) fn transform<T: Planned>(
    stream: &Stream,
    problem: &Problem,
    x: DeviceView<'_, T>,
    out: DeviceViewMut<'_, T>,
) -> Result<()>
where
    Complex<T>: Element,
{
    let (plans, len, is_inverse) = (T::plans(), problem.lengths[2], problem.is_inverse());
    let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let complex = |len| {
        plans.complex.get(&(len, is_inverse), || Ok(FftPlanner::new().plan_fft(len, direction)))
    };
    let leading = problem.leading_axes().map(|axis| Ok((axis, complex(axis.len)?)));
    let leading = leading.collect::<Result<Vec<_>>>()?;
    let has_leading = !leading.is_empty();
    let along_leading = move |values: &mut [Complex<T>]| {
        leading.iter().for_each(|(axis, plan)| columns(&**plan, *axis, values));
    };
    let scale = <T as Real>::from_f64(problem.scale);
    match problem.kind {
        Kind::Forward | Kind::Inverse => {
            let plan = complex(len)?;
            stream.repeatable_host_task(
                (x.cast::<Complex<T>>()?, out.into_cast()?),
                move |(x, out)| {
                    complex_rows(&*plan, scale, x, out);
                    along_leading(out);
                },
            )
        }
        Kind::RealForward => {
            let plan = || Ok(RealFftPlanner::new().plan_fft_forward(len));
            let plan = plans.from_real.get(&len, plan)?;
            stream.repeatable_host_task((x, out.into_cast::<Complex<T>>()?), move |(x, out)| {
                rows_from_real(&*plan, scale, x, out);
                along_leading(out);
            })
        }
        Kind::RealInverse { .. } => {
            let plan = || Ok(RealFftPlanner::new().plan_fft_inverse(len));
            let (plan, x) = (plans.to_real.get(&len, plan)?, x.cast::<Complex<T>>()?);
            if !has_leading {
                let task = move |(x, out): (&[_], &mut [T])| rows_to_real(&*plan, scale, x, out);
                return stream.repeatable_host_task((x, out), task);
            }
            let mut copy = stream.alloc(x.len())?;
            stream.copy(x, &mut copy)?;
            stream.repeatable_host_task((&mut copy, out), move |(copy, out)| {
                along_leading(copy);
                rows_to_real(&*plan, scale, copy, out);
            })
        }
    }
}

/// Runs `work` on as many threads as `points` are worth. Each gets the jobs that it manages to take.
fn share<J>(
    points: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(&mut dyn Iterator<Item = J>) + Sync,
) {
    let jobs = Mutex::new(jobs);
    workers::share((points / POINTS_FOR_A_THREAD).min(workers::cores()), &|| {
        // A thread that comes too late then sets up no scratch memory.
        let mut taken = std::iter::from_fn(|| lock(&jobs).next()).peekable();
        if taken.peek().is_some() {
            work(&mut taken);
        }
    });
}

/// Shares out the pairs of rows of an input and an output, whose rows have these lengths.
fn share_rows<'a, X: Sync, Y: Send>(
    (x, x_len): (&'a [X], usize),
    (out, out_len): (&'a mut [Y], usize),
    work: impl Fn(&mut dyn Iterator<Item = (&'a [X], &'a mut [Y])>) + Sync,
) {
    let rows = (POINTS_FOR_A_THREAD / 4).div_ceil(x_len);
    let jobs = x.chunks(rows * x_len).zip(out.chunks_mut(rows * out_len));
    share(x.len(), jobs, |jobs| {
        work(&mut jobs.flat_map(|(x, out)| x.chunks(x_len).zip(out.chunks_mut(out_len))));
    });
}

fn zeros<T: FftNum>(len: usize) -> Vec<Complex<T>> {
    vec![T::zero().into(); len]
}

fn complex_rows<T: FftNum>(plan: &dyn Fft<T>, scale: T, x: &[Complex<T>], out: &mut [Complex<T>]) {
    share_rows((x, plan.len()), (out, plan.len()), |rows| {
        let mut scratch = zeros(plan.get_inplace_scratch_len());
        for (x, out) in rows {
            out.iter_mut().zip(x).for_each(|(out, x)| *out = x.scale(scale));
            plan.process_with_scratch(out, &mut scratch);
        }
    });
}

fn rows_from_real<T: FftNum>(
    plan: &dyn RealToComplex<T>,
    scale: T,
    x: &[T],
    out: &mut [Complex<T>],
) {
    share_rows((x, plan.len()), (out, plan.complex_len()), |rows| {
        let (mut row, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
        for (x, out) in rows {
            row.iter_mut().zip(x).for_each(|(copy, &x)| *copy = x * scale);
            plan.process_with_scratch(&mut row, out, &mut scratch).expect("the plan's lengths");
        }
    });
}

fn rows_to_real<T: FftNum>(plan: &dyn ComplexToReal<T>, scale: T, x: &[Complex<T>], out: &mut [T]) {
    share_rows((x, plan.complex_len()), (out, plan.len()), |rows| {
        let (mut row, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
        for (x, out) in rows {
            row.iter_mut().zip(x).for_each(|(copy, x)| *copy = x.scale(scale));
            row[0].im = T::zero();
            if out.len() % 2 == 0 {
                row[out.len() / 2].im = T::zero();
            }
            plan.process_with_scratch(&mut row, out, &mut scratch).expect("a real signal's row");
        }
    });
}

/// Transforms an axis that is not the last. A job is a strip of columns, as its piece of each row.
fn columns<T: FftNum>(plan: &dyn Fft<T>, Axis { len, inner, .. }: Axis, values: &mut [Complex<T>]) {
    let points = values.len();
    let strips = values.chunks_mut(len * inner).flat_map(|matrix| {
        let mut rows = Vec::from_iter(matrix.chunks_mut(inner).map(|row| row.chunks_mut(COLUMNS)));
        std::iter::from_fn(move || rows.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>())
    });
    share(points, strips, |strips| {
        let mut lines = zeros(COLUMNS.min(inner) * len);
        let mut scratch = zeros(plan.get_inplace_scratch_len());
        for mut strip in strips {
            let lines = &mut lines[..strip[0].len() * len];
            for (row, piece) in strip.iter().enumerate() {
                piece.iter().enumerate().for_each(|(column, &x)| lines[column * len + row] = x);
            }
            plan.process_with_scratch(lines, &mut scratch);
            for (row, piece) in strip.iter_mut().enumerate() {
                piece.iter_mut().enumerate().for_each(|(column, x)| *x = lines[column * len + row]);
            }
        }
    });
}
