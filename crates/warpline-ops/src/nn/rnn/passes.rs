//! The forward and backward passes over checked views.
//!
//! The input's terms of all steps are one product. A step is then one product and one kernel, or
//! one kernel that does both, for both directions at once.

use warpline::{DeviceBuffer, DeviceView, DeviceViewMut, Result, Stream};

use super::plan::{Layer, Plan};
use super::{RnnCell, steps};
use crate::blas::{Product, Strides};
use crate::team::starts_pack;
use crate::vendor::cublas::Workspace;
use crate::{Float, TensorView, TensorViewMut};

/// The running hidden and cell states of all layers, or their gradients. The second is empty unless
/// the cell is an LSTM.
pub(super) type States<T> = [DeviceBuffer<T>; 2];

fn layer_states<'a, T: Float>(
    [h, c]: &'a mut States<T>,
    layer: &Layer,
) -> Result<[DeviceViewMut<'a, T>; 2]> {
    let cells = if c.is_empty() { 0..0 } else { layer.state.clone() };
    Ok([h.slice_mut(layer.state.clone())?, c.slice_mut(cells)?])
}

/// # Safety
/// The views have the plan's sizes, and it has rows.
pub(super) unsafe fn forward<T: Float>(
    stream: &Stream,
    plan: &Plan,
    [x, weight]: [DeviceView<'_, T>; 2],
    states: &mut States<T>,
    mut y: DeviceViewMut<'_, T>,
    saved: Option<DeviceViewMut<'_, T>>,
) -> Result<()> {
    let (Plan { batch, hidden, gates: width, .. }, rows) = (*plan, plan.rows());
    let (kernel, grid) = steps::plain::<T>(stream.device(), plan, "forward_step")?;
    let whole = steps::whole::<T>(stream.device(), plan, false, starts_pack(weight))?;
    let workspace = &mut Workspace::default();
    let mut recurrent = stream.alloc::<T>(plan.directions * batch * width.max(2 * hidden))?;
    let (saves, layers) = (saved.is_some(), plan.options.layers);
    // With nothing to save, all layers share their gates and one output: a layer has read all of
    // its input before it writes any.
    let between = plan.gates_len()..plan.gates_len() + usize::from(layers > 1) * plan.output_len();
    let mut scratch = stream.alloc(if saves { 0 } else { between.end })?;
    let mut work = match saved {
        Some(saved) => saved,
        None => scratch.as_view_mut(),
    };
    for index in 0..layers {
        let layer = plan.layer(index);
        let is_last = index + 1 == layers;
        let [input, gates, before, extra, output] = match saves {
            true => {
                let output = if is_last { 0..0 } else { plan.layer(index + 1).input };
                let Layer { input, gates, before, extra, .. } = plan.layer(index);
                [input, gates, before, extra, output]
            }
            false => [between.clone(), 0..between.start, 0..0, 0..0, between.clone()],
        };
        let for_weight = |lead| Strides::columns(lead).with_batch(layer.direction_step);

        let [input, input_terms] = work.get_disjoint_mut([input, gates.clone()])?;
        let input = if index == 0 { x } else { input.as_view() };
        let (b, c) = (for_weight(layer.inputs), Strides::rows(width).with_batch(rows * width));
        let product = Product { b, c, ..plan.product(rows, width, layer.inputs) };
        product.run_in(
            workspace,
            stream,
            input,
            weight.slice(layer.input_weight..)?,
            input_terms,
        )?;

        let [mut gates, mut before, mut extra, output] =
            work.get_disjoint_mut([gates, before, extra, output])?;
        let mut output = if is_last { y.as_view_mut() } else { output };
        let [mut h, mut c] = layer_states(states, &layer)?;
        let (hidden_weight, biases) =
            (weight.slice(layer.hidden_weight..)?, weight.slice(layer.biases..)?);
        let product = Product {
            a: Strides::rows(hidden).with_batch(batch * hidden),
            b: for_weight(hidden),
            c: Strides::rows(width).with_batch(batch * width),
            ..plan.product(batch, width, hidden)
        };
        let settings =
            (u32::from(plan.options.bias), u32::from(saves), layer.direction_step, biases);
        for step in 0..plan.steps {
            let tensors = (&mut gates, &mut before, &mut extra, &mut c, &mut output);
            let cell = (steps::sizes(plan, step), settings, tensors);
            if let Some((kernel, grid)) = &whole {
                // Each warp reads all of the hidden state, so that passes between two other places.
                let places = [step % 2, 1 - step % 2].map(|it| it * h.len()..(it + 1) * h.len());
                let [old, new] = recurrent.get_disjoint_mut(places)?;
                let (old, new) = match step {
                    0 => (h.as_view(), new),
                    _ if step + 1 == plan.steps => (old.as_view(), h.as_view_mut()),
                    _ => (old.as_view(), new),
                };
                let factors =
                    [hidden, layer.direction_step, 0, batch * hidden, hidden].map(|it| it as u64);
                // SAFETY: as below, and the factors are within the weight and the states.
                unsafe { stream.launch(kernel, *grid, (cell, factors, hidden_weight, old, new)) }?;
                continue;
            }
            product.run_in(
                workspace,
                stream,
                h.as_view(),
                hidden_weight,
                recurrent.as_view_mut(),
            )?;
            // SAFETY: each view that the cell uses has the plan's size, each element that is written
            // belongs to one thread, and that first waits for earlier kernels.
            unsafe { stream.launch(&kernel, grid, (cell, &recurrent, &mut h)) }?;
        }
    }
    Ok(())
}

/// # Safety
/// As [`forward`].
pub(super) unsafe fn backward<T: Float>(
    stream: &Stream,
    plan: &Plan,
    [x, weight, saved, dy]: [DeviceView<'_, T>; 4],
    states: &mut States<T>,
    mut dx: DeviceViewMut<'_, T>,
    mut dweight: DeviceViewMut<'_, T>,
) -> Result<()> {
    let (Plan { steps, batch, hidden, gates: width, .. }, rows) = (*plan, plan.rows());
    let (kernel, grid) = steps::plain::<T>(stream.device(), plan, "backward_step")?;
    let whole = steps::whole::<T>(stream.device(), plan, true, true)?;
    let mut transposed =
        stream.alloc::<T>(usize::from(whole.is_some()) * plan.directions * hidden * width)?;
    let workspace = &mut Workspace::default();
    let (is_gru, layers) = (plan.options.cell == RnnCell::Gru, plan.options.layers);
    let mut dgates = stream.alloc::<T>(plan.gates_len())?;
    let mut gru_gates = stream.alloc::<T>(usize::from(is_gru) * plan.gates_len())?;
    let mut between = stream.alloc::<T>(usize::from(layers > 1) * plan.output_len())?;
    let mut ones = stream.alloc(rows)?;
    stream.fill(&mut ones, T::ONE)?;
    let [step_rows, sequence_rows] = plan.row_steps();
    for index in (0..layers).rev() {
        let layer = plan.layer(index);
        let for_weight = |lead| Strides::rows(lead).with_batch(layer.direction_step);
        let (gates, before) =
            (saved.slice(layer.gates.clone())?, saved.slice(layer.before.clone())?);
        let extra = saved.slice(layer.extra.clone())?;
        let dy = if index + 1 == layers { dy } else { between.as_view() };
        let [mut dh, mut dc] = layer_states(states, &layer)?;
        for (direction, to) in transposed.chunks_mut(hidden * width)?.enumerate() {
            let from = weight.slice(layer.hidden_weight + direction * layer.direction_step..)?;
            let from =
                TensorView::new(from.slice(..to.len())?, [width, hidden])?.transpose(0, 1)?;
            crate::copy(stream, from, TensorViewMut::new(to, [hidden, width])?)?;
        }
        // The first rows of each direction at a step.
        let rows_at = |step: usize| [step * step_rows, rows + (steps - 1 - step) * step_rows];
        for step in (0..steps).rev() {
            let gradients = (&mut dh, &mut dc, &mut dgates, &mut gru_gates);
            let cell = (steps::sizes(plan, step), (gates, before, extra, dy), gradients);
            match whole.as_ref().filter(|_| step + 1 < steps) {
                Some((kernel, grid)) => {
                    let [first, second] = rows_at(step + 1).map(|row| row * width);
                    let factors = [width, hidden * width, first, second, sequence_rows * width];
                    // SAFETY: as for the forward step. It reads other rows of the gates' gradients
                    // than it writes.
                    unsafe {
                        stream.launch(
                            kernel,
                            *grid,
                            (cell, factors.map(|it| it as u64), &transposed),
                        )
                    }
                }
                // SAFETY: as for the forward step.
                None => unsafe { stream.launch(&kernel, grid, cell) },
            }?;
            if whole.is_some() && step > 0 {
                continue;
            }

            let [first, second] = rows_at(step);
            let product = Product {
                a: Strides::rows(sequence_rows * width).with_batch((second - first) * width),
                b: for_weight(hidden),
                c: Strides::rows(hidden).with_batch(batch * hidden),
                beta: if is_gru { 1.0 } else { 0.0 },
                ..plan.product(batch, hidden, width)
            };
            let terms = if is_gru { &gru_gates } else { &dgates }.slice(first * width..)?;
            product.run_in(
                workspace,
                stream,
                terms,
                weight.slice(layer.hidden_weight..)?,
                dh.as_view_mut(),
            )?;
        }

        // Each part of the weight sums, over the rows, a gate's gradient times what it multiplied.
        let input = if index == 0 { x } else { saved.slice(layer.input.clone())? };
        let hidden_gates = if is_gru { &gru_gates } else { &dgates };
        let parts = [
            (layer.input_weight, &dgates, input, layer.inputs, 0),
            (layer.hidden_weight, hidden_gates, before, hidden, rows * hidden),
            (layer.biases, &dgates, ones.as_view(), 1, 0),
            (layer.biases + width, hidden_gates, ones.as_view(), 1, 0),
        ];
        for &(first, terms, factors, columns, step) in &parts[..plan.parts()] {
            let product = Product {
                a: Strides::columns(width).with_batch(rows * width),
                b: Strides::rows(columns).with_batch(step),
                c: for_weight(columns),
                ..plan.product(width, columns, rows)
            };
            product.run_in(
                workspace,
                stream,
                terms.as_view(),
                factors,
                dweight.slice_mut(first..)?,
            )?;
        }

        let mut dinput = if index == 0 { dx.as_view_mut() } else { between.as_view_mut() };
        for direction in 0..plan.directions {
            let beta = direction as f64;
            let product = Product { batches: 1, beta, ..plan.product(rows, layer.inputs, width) };
            let terms = dgates.slice(direction * rows * width..)?;
            let matrix = weight.slice(layer.input_weight + direction * layer.direction_step..)?;
            product.run_in(workspace, stream, terms, matrix, dinput.as_view_mut())?;
        }
    }
    Ok(())
}
