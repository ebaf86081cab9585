use warpline::{Device, ErrorKind, Grid, Module, Result, Source, Stream};

use crate::common::*;
use crate::support::*;

const GLOBALS: &str = "
    __constant__ int gain[2];
    namespace state { __device__ int calls = 100; }
    __global__ void scale(int* out) { *out = *out * gain[0] + gain[1]; ++state::calls; }";

fn with_globals(test: impl Fn(&Device, Module) -> Result<()>) {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        test(device, device.compile(Source::cuda(GLOBALS))?)
    });
}

fn scale(stream: &Stream, module: &Module, value: &mut warpline::DeviceBox<i32>) -> Result<()> {
    // SAFETY: one thread touches the value and the module's globals.
    unsafe { stream.launch(&module.kernel("scale")?, Grid::blocks(1, 1), value) }
}

#[test]
fn an_unknown_kernel_lists_those_that_exist() {
    on_each_device(|device| {
        refused(
            kernel(device, "axpi"),
            ErrorKind::NotFound,
            &["kernels.cu", "`axpi`", "axpy", "mix_in", "total"],
        );
        Ok(())
    });
}

#[test]
fn overloads_are_told_apart_by_their_types() {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let module = device.compile(Source::cuda(
            "__global__ void set(int* p) { *p = 1; } __global__ void set(float* p) { *p = 2; }",
        ))?;
        refused(module.kernel("set"), ErrorKind::InvalidInput, &["set(int*)", "set(float*)"]);
        assert_eq!(module.kernel("set(float *)")?.signature().parameters[0].type_name, "float*");
        Ok(())
    });
}

#[test]
fn each_module_has_its_own_globals() {
    with_globals(|device, module| {
        let (stream, twin) = (device.new_stream()?, device.compile(Source::cuda(GLOBALS))?);
        let mut value = stream.upload_value(5)?;
        stream.upload_into(&[3, 1], &mut module.global("gain")?)?;
        scale(&stream, &module, &mut value)?;
        let calls = module.global::<i32>("state::calls")?;
        refused(module.global::<i32>("loss"), ErrorKind::NotFound, &["`loss`"]);
        refused(module.global::<[i32; 3]>("gain"), ErrorKind::InvalidInput, &["`gain`", "8 bytes"]);
        refused(
            stream.copy(&module.global::<i32>("gain")?, &mut module.global("gain")?),
            ErrorKind::InvalidInput,
            &["overlap"],
        );
        drop(module);
        assert_eq!(stream.download_value(&value)?, 16);
        assert_eq!(stream.download(&calls)?, [101]);
        assert_eq!(stream.download(&twin.global::<i32>("state::calls")?)?, [100]);
        Ok(())
    });
}

#[test]
fn a_constant_set_on_one_stream_is_ordered_with_launches_on_another() {
    with_globals(|device, module| {
        let (setter, runner) = (device.new_stream()?, device.new_stream()?);
        let (mut gain, mut value) = (module.global::<i32>("gain")?, runner.upload_value(1)?);
        module.kernel("scale")?;
        delay(&setter)?;
        setter.fill(&mut gain, 2)?;
        scale(&runner, &module, &mut value)?;
        delay(&runner)?;
        scale(&runner, &module, &mut value)?;
        setter.fill(&mut gain, 100)?;
        assert_eq!(runner.download_value(&value)?, 10);
        Ok(())
    });
}

#[test]
fn a_global_waits_for_launches_from_before_it_was_handed_out() {
    with_globals(|device, module| {
        let (runner, reader) = (device.new_stream()?, device.new_stream()?);
        let mut value = runner.upload_value(1)?;
        let graph = runner.record(|stream| scale(stream, &module, &mut value))?;
        delay(&runner)?;
        scale(&runner, &module, &mut value)?;
        let calls = module.global::<i32>("state::calls")?;
        assert_eq!(reader.download(&calls)?, [101]);
        delay(&runner)?;
        runner.replay(&graph)?;
        assert_eq!(reader.download(&calls)?, [102]);
        Ok(())
    });
}

#[test]
fn dropping_a_module_in_flight_keeps_the_result() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let kernel = device
            .compile(Source::portable("__global__ void k(__global int* p) { *p = 9; }"))?
            .kernel("k")?;
        let mut value = stream.upload_value(0)?;
        delay(&stream)?;
        // SAFETY: one thread writes the value.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 1), &mut value) }?;
        drop(kernel);
        assert_eq!(stream.download_value(&value)?, 9);
        Ok(())
    });
}
