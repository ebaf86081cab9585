//! The rows of BLAS, on the weights and scores of transformers. PyTorch has nothing like `gbmv`.

use serde_json::json;
use warpline_ops::blas::{self, Gemm, GemmElement, Gemv};
use warpline_ops::fused::AnyFloat;

use super::networks::{TRANSFORMERS, Transformer};
use super::row::{Arithmetic, Input, Row, Task, input, typed};
use super::sequences::{any_weight, tokens};
use super::{Draw, Kind};

pub const KINDS: &[Kind] = &[
    (12, |draw| Ok(any_gemm(draw))),
    (4, |draw| Ok(gemv(draw))),
    (2, |draw| {
        let (task, [x, y]) = on_weights(draw, "axpy", "add_");
        let task = Task { settings: json!({ "alpha": -0.01 }), ..task };
        Ok(task.row::<f32, 2>(&[y, x], &[], |stream, [y, x]| blas::axpy(stream, -0.01, x, y)))
    }),
    (1, |draw| {
        let (task, [x, _]) = on_weights(draw, "scal", "mul_");
        let task = Task { settings: json!({ "other": -1.0 }), ..task };
        Ok(task.row::<f32, 1>(&[x], &[], |stream, [x]| blas::scal(stream, -1.0, x)))
    }),
    (1, |draw| {
        let (task, both) = on_weights(draw, "copy", "copy_");
        Ok(task.row::<f32, 2>(&both, &[], |stream, [y, x]| blas::copy(stream, x, y)))
    }),
    (1, |draw| {
        let (task, both) = on_weights(draw, "swap", "swap");
        Ok(task.row::<f32, 2>(&both, &[], |stream, [x, y]| blas::swap(stream, x, y)))
    }),
    (1, |draw| {
        let (task, [x, _]) = on_weights(draw, "asum", "vector_norm");
        let task = Task { settings: json!({ "ord": 1 }), ..task };
        Ok(task.row::<f32, 2>(&[x], &[&[]], |stream, [x, sum]| blas::asum(stream, x, sum)))
    }),
    (2, |draw| {
        let (task, both) = on_weights(draw, "dot", "dot");
        Ok(task.row::<f32, 3>(&both, &[&[]], |stream, [x, y, sum]| blas::dot(stream, x, y, sum)))
    }),
    (2, |draw| {
        let (task, [x, _]) = on_weights(draw, "nrm2", "vector_norm");
        Ok(task.row::<f32, 2>(&[x], &[&[]], |stream, [x, norm]| blas::nrm2(stream, x, norm)))
    }),
];

/// A task on two vectors that are as long as a weight.
fn on_weights(draw: &mut Draw, operation: &str, function: &'static str) -> (Task, [Input; 2]) {
    let model = draw.pick(TRANSFORMERS);
    let len = any_weight(draw, model).iter().product();
    let task = Task::new(format!("{operation} {}: {len}", model.name), Arithmetic::F32, function);
    (task, [(); 2].map(|()| input([len]).within(1.0, 0.25)))
}

fn any_gemm(draw: &mut Draw) -> Row {
    let model @ Transformer { name, tokens: len, width, heads, .. } = draw.pick(TRANSFORMERS);
    let [inputs, outputs] = any_weight(draw, model);
    let rows = tokens(draw, model, true, [inputs.max(outputs), inputs * outputs]);
    let batches = draw.batch(heads * len * len, width * len * len) * heads;
    let problem = draw.pick(&[
        ([1, rows, inputs, outputs], [false, true]),
        ([1, rows, outputs, inputs], [false, false]),
        ([1, outputs, rows.max(len), inputs], [true, false]),
        ([batches, len, width / heads, len], [false, true]),
        ([batches, len, len, width / heads], [false, false]),
    ]);
    let is_double = draw.pick(&[true, false, false, false, false, false, false, false]);
    let arithmetic = if is_double { Arithmetic::F64 } else { draw.product() };
    typed!(gemm(arithmetic, name, problem))
}

fn gemm<T: GemmElement + AnyFloat>(
    arithmetic: Arithmetic,
    model: &str,
    ([batches, m, k, n], transpose): ([usize; 4], [bool; 2]),
) -> Row {
    let shape = |sizes: [usize; 2], transposed: bool| {
        let all =
            if transposed { [batches, sizes[1], sizes[0]] } else { [batches, sizes[0], sizes[1]] };
        all[usize::from(batches == 1)..].to_vec()
    };
    let letters = String::from_iter(transpose.map(|it| if it { 'T' } else { 'N' }));
    let name = format!("gemm {model}: {batches} of {m}×{k}×{n}, {letters}");
    let task =
        Task { settings: json!({ "transpose": transpose }), ..Task::new(name, arithmetic, "gemm") };
    let options = Gemm::new().with_transpose_a(transpose[0]).with_transpose_b(transpose[1]);
    let options = options.with_precision(arithmetic.precision());
    let inputs =
        [input(shape([m, k], transpose[0])), input(shape([k, n], transpose[1])).for_sums_of(k)];
    task.row::<T, 3>(&inputs, &[&shape([m, n], false)], move |stream, [a, b, c]| {
        blas::gemm(stream, &options, a, b, c)
    })
}

fn gemv(draw: &mut Draw) -> Row {
    let model = draw.pick(TRANSFORMERS);
    let ([inputs, outputs], transpose) = (any_weight(draw, model), draw.pick(&[false, true]));
    let (a, how) =
        if transpose { ([inputs, outputs], ", transposed") } else { ([outputs, inputs], "") };
    let name = format!("gemv {}: {}×{}{how}", model.name, a[0], a[1]);
    let task = Task {
        settings: json!({ "transpose": transpose }),
        ..Task::new(name, Arithmetic::F32, "gemv")
    };
    let options = Gemv::new().with_transpose(transpose);
    task.row::<f32, 3>(&[input(a), input([inputs])], &[&[outputs]], move |stream, [a, x, y]| {
        blas::gemv(stream, &options, a, x, y)
    })
}
