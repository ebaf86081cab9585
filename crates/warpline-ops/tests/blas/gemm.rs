use warpline::{Device, DeviceId, DeviceView, ErrorKind, KernelCache, Result, Stream};
use warpline_ops::blas::{Gemm, gemm};
use warpline_ops::{Precision, SharedTensor, TensorView, TensorViewMut};

use crate::FIXTURES;
use crate::support::*;
use crate::ways::*;

fn fixtures<T: Number>(way: &Way, prefix: &str) -> Result<()> {
    for case in cases(FIXTURES, prefix) {
        let settings = &case.settings;
        let options = Gemm::new()
            .with_alpha(settings["alpha"].as_f64().unwrap())
            .with_beta(settings["beta"].as_f64().unwrap())
            .with_transpose_a(settings["a"] == true)
            .with_transpose_b(settings["b"] == true);
        let (a, b) = (case.input::<T>("a"), case.input("b"));
        let mut c = if options.beta == 0.0 { case.output("c") } else { case.input("old") };
        assert_eq!(options.output_shape(a.shape(), b.shape())?, c.shape());
        way.run(|stream| gemm(stream, &options, &a, &b, &mut c))?;
        case.check("c", &c);
    }
    Ok(())
}

/// The plain product of row-major matrices.
pub fn by_loops([m, n, k]: [usize; 3], a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut c = vec![0.0; m * n];
    for (row, a) in c.chunks_mut(n).zip(a.chunks(k)) {
        for (a, b) in a.iter().zip(b.chunks(n)) {
            (0..n).for_each(|column| row[column] += a * b[column]);
        }
    }
    c
}

/// Multiplies views at odd offsets into a `c` of NaN, and checks what lies around it too.
pub fn at_offsets<T: Number>(way: &Way, batches: usize, [m, n, k]: [usize; 3]) -> Result<()> {
    let upload = |values: &[f64]| {
        way.stream.upload(&values.iter().map(|&value| T::of(value)).collect::<Vec<T>>())
    };
    let (a, b) = (uniform(1, 1 + batches * m * k), uniform(2, 3 + batches * k * n));
    let (on_a, on_b) = (upload(&a)?, upload(&b)?);
    let len = batches * m * n;
    let mut c = upload(&[vec![7.0; 5], vec![f64::NAN; len], vec![7.0; 70]].concat())?;
    way.run(|stream| {
        let a = TensorView::new(on_a.slice(1..)?, [batches, m, k])?;
        let b = TensorView::new(on_b.slice(3..)?, [batches, k, n])?;
        let c = TensorViewMut::new(c.slice_mut(5..5 + len)?, [batches, m, n])?;
        gemm(stream, &Gemm::new(), a, b, c)
    })?;
    let products = a[1..].chunks(m * k).zip(b[3..].chunks(k * n));
    let mut expected = vec![7.0; 5];
    expected.extend(products.flat_map(|(a, b)| by_loops([m, n, k], a, b)).chain([7.0; 70]));
    let tolerance = T::TOLERANCE * (1.0 + k as f64 / 300.0);
    let what = format!("{batches} of {m} by {n} by {k}");
    assert_close(&what, &way.stream.download(&c)?, &expected, tolerance);
    Ok(())
}

pub fn every_shape<T: Number>(way: &Way) -> Result<()> {
    fixtures::<T>(way, "gemm")?;
    for shape in [[131, 67, 97], [2, 3, 5003], [65, 130, 2], [1, 4103, 130], [4103, 1, 130]] {
        at_offsets::<T>(way, 1, shape)?;
    }
    at_offsets::<T>(way, 3, [70, 33, 90])
}

#[test]
fn products_match_pytorch_and_loops() {
    on_each_device(|device| Way::quick(device)?.iter().try_for_each(every_shape::<f32>));
    on_quick_devices(|device| every_shape::<f64>(&Way::direct(device)?));
}

#[test]
fn the_kernels_of_a_gpu_are_right_and_pass_the_checks_of_the_cpu() {
    on_devices(
        "the CPU",
        |device| device.id() == DeviceId::Cpu,
        |device| {
            let way =
                Way::recorded(&device.with_engine(warpline::CpuEngine::Cxx)?.with_checks(true)?)?;
            fixtures::<f32>(&way, "gemm")?;
            at_offsets::<f32>(&way, 2, [66, 65, 17])?;
            crate::gemv::fixtures::<f32>(&way)
        },
    );
}

#[test]
fn the_host_needs_no_kernel_for_a_product_even_in_a_graph() {
    let test = |device: &Device| {
        for way in [Way::direct(device)?, Way::recorded(device)?] {
            at_offsets::<f32>(&way, 1, [19, 7, 11])?;
            #[cfg(feature = "half")]
            crate::narrow::products(&way)?;
        }
        assert_eq!(KernelCache::current().unwrap().statistics()?.entries, 0);
        Ok(())
    };
    let is_host = |it: &Device| it.id() == DeviceId::Cpu && !runs_ptx(it) && !it.is_checked();
    with_empty_cache("the CPU's C++ engine", is_host, test);
}

/// Runs `test` in a process of its own for each device, with an empty kernel cache.
fn with_empty_cache(what: &str, wanted: fn(&Device) -> bool, test: impl Fn(&Device) -> Result<()>) {
    if is_child() {
        return on_each_device(test);
    }
    on_devices(what, wanted, |device| {
        let cache = tempfile::tempdir().unwrap();
        let mut command = child(&test);
        command.env("WARPLINE_DEVICE", device.id().to_string());
        assert_child_passes(command.env("WARPLINE_CACHE_DIR", cache.path()));
        Ok(())
    });
}

#[test]
fn a_library_that_is_installed_does_the_work() {
    let test = |device: &Device| {
        if !has_library(device) {
            assert!(std::env::var_os("WARPLINE_REQUIRE_CLBLAST").is_none() || is_cuda(device));
            skip(format_args!("needs a BLAS library for {device}"));
            return Ok(());
        }
        let way = Way::direct(device)?;
        at_offsets::<f32>(&way, 1, [19, 7, 11])?;
        at_offsets::<f32>(&way, 1, [2, 2, 2])?;
        // A batch, with factors and a transpose.
        crate::long::batches_with_factors(&way, [2, 3, 2, 50])?;
        let compiled = KernelCache::current().unwrap().statistics()?;
        assert_eq!(compiled.entries, 0, "a portable kernel was compiled");
        Ok(())
    };
    with_empty_cache("a GPU or Oclgrind", |device| !is_cpu(device), test);
}

#[test]
fn an_opencl_cpu_does_without_clblast() {
    let test = |device: &Device| {
        at_offsets::<f32>(&Way::direct(device)?, 1, [19, 7, 11])?;
        let compiled = KernelCache::current().unwrap().statistics()?;
        assert_eq!(compiled.entries, 1, "the portable kernel was not compiled");
        Ok(())
    };
    if is_child() {
        return on_each_device(test);
    }
    let wanted = |device: &Device| is_opencl(device) && is_cpu(device) && has_library(device);
    on_devices("CLBlast and an OpenCL CPU", wanted, |device| {
        let cache = tempfile::tempdir().unwrap();
        let mut command = child(&test);
        command.env("WARPLINE_DEVICE", device.id().to_string());
        assert_child_passes(command.env("WARPLINE_CACHE_DIR", cache.path()));
        Ok(())
    });
}

#[test]
fn a_missing_library_gives_the_same_answers() {
    with_libraries_replaced("/no/such/library", |device| {
        let way = Way::direct(device)?;
        every_shape::<f32>(&way)?;
        if is_cuda(device) {
            every_shape::<f64>(&way)?;
        }
        crate::gemv::fixtures::<f32>(&way)?;
        #[cfg(feature = "half")]
        crate::narrow::products(&way)?;
        Ok(())
    });
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_library_that_lacks_the_routines_gives_the_same_answers() {
    with_libraries_replaced("libm.so.6", |device| {
        assert!(has_library(device));
        fixtures::<f32>(&Way::direct(device)?, "gemm")
    });
}

#[test]
fn with_alpha_zero_the_inputs_do_not_count() {
    on_each_device(|device| {
        for way in Way::quick(device)? {
            let a = tensor::<f32>(&[2, 2], &[f64::NAN, 1.0, f64::INFINITY, 2.0]);
            let mut c = tensor(&[2, 2], &[1.0, 2.0, 3.0, 4.0]);
            let options = Gemm::new().with_alpha(0.0).with_beta(2.0);
            way.run(|stream| gemm(stream, &options, &a, &a, &mut c))?;
            assert_eq!(c.to_vec()?, [2.0, 4.0, 6.0, 8.0]);
        }
        Ok(())
    });
}

#[test]
fn inputs_are_rounded_to_tf32_only_on_request() {
    on_each_device(|device| {
        let (way, side) = (Way::quick(device)?.remove(0), 256);
        let value = 1.0 + 2f64.powi(-13);
        let a = tensor::<f32>(&[side, side], &vec![value; side * side]);
        let b = tensor(&[side, side], &vec![1.0; side * side]);
        let has_tf32 =
            is_cuda(device) && device.summary().version.major() >= 8 && has_library(device);
        for precision in [Precision::Tf32, Precision::Full] {
            let mut c = SharedTensor::new([side, side])?;
            way.run(|stream| gemm(stream, &Gemm::new().with_precision(precision), &a, &b, &mut c))?;
            let term = if has_tf32 && precision == Precision::Tf32 { 1.0 } else { value };
            assert_close("c", &c.to_vec()?, &vec![term * side as f64; side * side], 0.0);
        }
        Ok(())
    });
}

#[test]
fn threads_multiply_at_once_on_streams_of_their_own() {
    on_each_device(|device| {
        let work = |side| {
            let way = Way::quick(device)?.remove(0);
            (0..5).try_for_each(|_| at_offsets::<f32>(&way, 1, [side, side, 2000]))
        };
        std::thread::scope(|scope| {
            let threads = [3, 4, 5, 6].map(|side| scope.spawn(move || work(side)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn shapes_that_do_not_fit_are_refused_with_both_sides() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let ones = |shape: &[usize]| tensor::<f32>(shape, &vec![1.0; shape.iter().product()]);
        let mut c = ones(&[2, 4]);
        let mut check = |options: Gemm, a: &[usize], b: &[usize], parts: &[&str]| {
            let outcome = gemm(&stream, &options, ones(a), ones(b), &mut c);
            refused(outcome, ErrorKind::InvalidInput, &[parts, &["gemm: "]].concat());
        };
        check(Gemm::new(), &[2, 3], &[5, 4], &["[2, 3] has 3 columns", "[5, 4] has 5 rows"]);
        check(Gemm::new().with_transpose_a(true), &[2, 3], &[3, 4], &["transposed, has 2 columns"]);
        check(Gemm::new(), &[3], &[3, 4], &["`a`", "[3]", "at least 2"]);
        check(Gemm::new(), &[2, 3], &[3, 5], &["`c`", "[2, 4]", "[2, 5]"]);
        check(Gemm::new(), &[2, 2, 3], &[3, 3, 4], &["[2, 2, 3]", "[3, 3, 4]", "batch"]);
        check(Gemm::new(), &[2, 3, 2, 3], &[2, 3, 4], &["batch"]);
        check(Gemm::new(), &[2, 2, 3], &[2, 3, 3, 4], &["batch"]);
        assert_eq!(c.to_vec()?, [1.0; 8]);

        let (options, mut unwritten) = (Gemm::new().with_beta(1.0), SharedTensor::new([1, 1])?);
        let outcome = gemm(&stream, &options, ones(&[1, 1]), ones(&[1, 1]), &mut unwritten);
        refused(outcome, ErrorKind::InvalidInput, &["never been written"]);
        let outcome = Gemm::new().output_shape([1 << 40, 0], [0, 1 << 40]);
        refused(outcome, ErrorKind::InvalidInput, &["too large"]);
        Ok(())
    });
}

/// Gives `test` 2^31 + 1000 elements. The last four are 2, and the rest 0.
fn with_long_buffer(test: impl Fn(&Stream, DeviceView<'_, f32>) -> Result<()>) {
    on_devices_with_room(
        "a device",
        |_| true,
        [9, 9],
        |device| {
            let stream = device.new_stream()?;
            let mut values = stream.zeros::<f32>((1 << 31) + 1000)?;
            stream.fill(values.slice_mut((1 << 31) + 996..)?, 2.0)?;
            test(&stream, values.as_view())
        },
    );
}

#[test]
#[ignore = "takes 9 GiB of each device"]
fn a_sum_may_have_more_than_two_to_the_31_terms() {
    with_long_buffer(|stream, values| {
        let long = values.len() - 1;
        let (row, column) = (values.slice(..long)?, values.slice(1..)?);
        let (a, b) = (TensorView::new(row, [1, long])?, TensorView::new(column, [long, 1])?);
        let mut c = SharedTensor::new([1, 1])?;
        gemm(stream, &Gemm::new(), a, b, &mut c)?;
        assert_eq!(c.to_vec()?, [12.0]);
        Ok(())
    });
}

#[test]
#[ignore = "takes 9 GiB of each device"]
fn a_matrix_may_have_more_than_two_to_the_31_elements() {
    with_long_buffer(|stream, values| {
        let rows = values.len() / 129;
        let a = TensorView::new(values.slice(values.len() - rows * 129..)?, [rows, 129])?;
        let mut c = SharedTensor::new([rows, 2])?;
        gemm(stream, &Gemm::new(), a, tensor(&[129, 2], &[1.0; 258]), &mut c)?;
        let c = c.to_vec()?;
        assert_eq!((c.iter().sum::<f32>(), &c[c.len() - 2..]), (16.0, &[8.0; 2][..]));
        Ok(())
    });
}
