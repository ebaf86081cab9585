//! Convolution and its gradients, against PyTorch and against scalar loops.

mod depthwise;
mod long;
mod methods;
mod refusals;
mod shapes;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod task;

use support::{cases, has_f64, is_cuda, on_devices, on_each_device};
use task::{LAYOUTS, Task};
use warpline::{Device, Result};
use warpline_ops::Precision;

const FIXTURES: &[u8] = include_bytes!("../fixtures/conv.safetensors");

/// Checks the fixtures in both layouts, each after `adjust`.
fn check_fixtures<T: support::Number>(device: &Device, adjust: fn(Task) -> Task) -> Result<()> {
    let stream = device.new_stream()?;
    for case in cases(FIXTURES, "") {
        for layout in LAYOUTS {
            adjust(Task::of_case(&case, layout)).check::<T>(&stream)?;
        }
    }
    Ok(())
}

#[test]
fn results_and_gradients_are_pytorchs_in_f32() {
    on_each_device(|device| check_fixtures::<f32>(device, |task| task));
}

#[test]
fn results_and_gradients_are_pytorchs_in_f64() {
    on_devices("f64", has_f64, |device| check_fixtures::<f64>(device, |task| task));
}

#[test]
fn tf32_is_near_on_cuda_and_ignored_elsewhere() {
    on_each_device(|device| {
        check_fixtures::<f32>(device, |task| task.with(|o| o.with_precision(Precision::Tf32)))
    });
}

#[test]
fn views_may_start_at_any_element() {
    on_each_device(|device| {
        check_fixtures::<f32>(device, |task| Task { offset: 1, ..task })?;
        check_fixtures::<f32>(device, |task| {
            Task { offset: 2, ..task }.with(|o| o.with_precision(Precision::Tf32))
        })
    });
}

#[test]
fn cuda_gives_the_same_answers_without_cudnn() {
    let test = |device: &Device| check_fixtures::<f32>(device, |task| task);
    if support::is_child() {
        return on_each_device(test);
    }
    on_devices("CUDA", is_cuda, |device| {
        let mut child = support::child(&test);
        child.env("WARPLINE_DEVICE", device.id().to_string());
        support::assert_child_passes(child.env("WARPLINE_CUDNN_LIBRARY", "absent"));
        Ok(())
    });
}
