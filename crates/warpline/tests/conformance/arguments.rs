use warpline::{
    Arguments, Device, DeviceBuffer, DeviceViewMut, Element, ErrorKind, Grid, KernelParameters,
    Result, Source, Stream, arg,
};

use crate::common::*;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
struct Point {
    x: f32,
    y: f32,
    id: i32,
}

#[derive(Clone, Copy, Element)]
#[repr(C, align(16))]
struct Wide([i32; 4]);

#[derive(Clone, Copy, Element)]
#[repr(transparent)]
struct Salt(u32);

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Pair<T>(T, T);

/// Launches a kernel of `kernels.cu` on one block.
fn run(
    stream: &Stream,
    name: &str,
    threads: usize,
    parameters: impl KernelParameters,
) -> Result<()> {
    // SAFETY: each test passes a count that fits its views, or expects a refusal.
    unsafe { stream.launch(&kernel(stream.device(), name)?, Grid::blocks(1, threads), parameters) }
}

#[track_caller]
fn invalid(launch: Result<()>, parts: &[&str]) {
    refused(launch, ErrorKind::InvalidArgument, parts);
}

#[test]
fn a_wrong_type_reads_as_documented() {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let stream = device.new_stream()?;
        let (x, mut y) = (stream.zeros::<f32>(1)?, stream.zeros::<f32>(1)?);
        assert_eq!(
            run(&stream, "axpy", 1, (2.0, &x, &mut y, 1)).unwrap_err().to_string(),
            "axpy(float a, const float* x, float* y, int n): argument 1 (`a`) is `float`, but an `f64` was passed"
        );
        Ok(())
    });
}

#[test]
fn a_wrong_launch_is_refused_and_runs_nothing() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (x, mut y, ints) =
            (stream.upload(&[1.0f32])?, stream.zeros::<f32>(1)?, stream.zeros::<i32>(1)?);
        invalid(
            run(&stream, "axpy", 1, (1f32, &x, &mut y)),
            &["axpy(", "takes 4 arguments, but 3 were"],
        );
        invalid(run(&stream, "axpy", 1, (1f32, &x, &mut y, 1, 1)), &["but 5 were"]);
        invalid(
            run(&stream, "axpy", 1, (1i32, &x, &mut y, 1)),
            &["argument 1 (`a`) is `float`", "an `i32`"],
        );
        invalid(
            run(&stream, "axpy", 1, (1f32, &x, &mut y, 1u32)),
            &["argument 4 (`n`) is `int`", "a `u32`"],
        );
        invalid(run(&stream, "axpy", 1, (1f32, &x, &mut y, 1i64)), &["argument 4", "an `i64`"]);
        invalid(
            run(&stream, "axpy", 1, (1f32, &ints, &mut y, 1)),
            &["argument 2 (`x`)", "view of `i32`"],
        );
        invalid(run(&stream, "axpy", 1, (1f32, 0u64, &mut y, 1)), &["argument 2", "a `u64`"]);
        invalid(run(&stream, "axpy", 1, (&x, &x, &mut y, 1)), &["argument 1", "read-only view"]);
        invalid(
            run(&stream, "axpy", 1, (1f32, &x, &y, 1)),
            &["argument 3 (`y`)", "may write", "arg::read_only"],
        );
        invalid(
            run(&stream, "axpy", 1, (1f32, None::<&DeviceBuffer<u8>>, &mut y, 1)),
            &["null pointer to `u8`"],
        );
        invalid(run(&stream, "axpy", 1, (1f32, &x, &mut y, arg::local(4))), &["local memory"]);
        // SAFETY: the grid is empty.
        invalid(
            unsafe { stream.launch(&kernel(device, "axpy")?, Grid::covering(0), ()) },
            &["but 0 were"],
        );
        assert_eq!(stream.download(&y)?, [0.0]);
        Ok(())
    });
}

#[test]
fn a_view_at_any_offset_is_an_argument() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let values: Vec<u32> = (0..400).collect();
        for offset in [0, 1, 3, 32, 128, 131] {
            let (from, mut to) = (stream.upload(&values)?, stream.upload(&values)?);
            let inner = to.slice_mut(offset..)?.into_slice(1..71)?;
            mix_in(&stream, from.slice(offset..offset + 70)?, inner, 5)?;
            let written = offset as u32 + 1..offset as u32 + 71;
            let expected =
                values.iter().map(|&i| if written.contains(&i) { mixed(i - 1, i, 5) } else { i });
            assert_eq!(stream.download(&to)?, expected.collect::<Vec<_>>(), "at {offset}");
        }
        Ok(())
    });
}

#[test]
fn integers_of_every_width_arrive_whole() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut out = stream.zeros::<i64>(8)?;
        let narrow = (-100i8, 200u8, -30_000i16, 60_000u16);
        let wide = (i32::MIN, u32::MAX, Box::new(isize::MIN), (1usize << 40, ()));
        run(&stream, "every_width", 1, (narrow, wide, &mut out))?;
        assert_eq!(
            stream.download(&out)?,
            [-100, 200, -30_000, 60_000, -(1 << 31), (1 << 32) - 1, i64::MIN, 1 << 40]
        );
        Ok(())
    });
}

#[test]
fn structs_and_arrays_are_laid_out_by_the_signature() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let mut out = stream.zeros::<f32>(5)?;
        let (wide, point, vector) =
            (Wide([1, 2, 3, 4]), Point { x: 5.0, y: 6.0, id: 7 }, [8f32, 9.0, 10.0, 11.0]);
        run(&stream, "by_value", 1, (200u8, wide, point, vector, &mut out))?;
        assert_eq!(stream.download(&out)?, [200.0, 4.0, 6.0, 7.0, 10.0]);

        let raw = [0, 0, 0, 0, 0, 0, 0, 0, 42, 0, 0, 0];
        run(&stream, "by_value", 1, (1u8, wide, arg::bytes(&raw), vector, &mut out))?;
        assert_eq!(stream.download(&out)?[3], 42.0);

        invalid(
            run(&stream, "by_value", 1, (1u8, wide, Pair(1f32, 2.0), vector, &mut out)),
            &["Point`", "12 bytes", "`Pair<f32>` has 8"],
        );
        invalid(
            run(&stream, "by_value", 1, (1u8, [0i32; 4], point, vector, &mut out)),
            &["aligned to 16", "aligned to 4"],
        );
        invalid(
            run(&stream, "by_value", 1, (1u8, wide, arg::bytes(&raw[1..]), vector, &mut out)),
            &["11 bytes", "12 bytes"],
        );
        invalid(
            run(&stream, "by_value", 1, (1u8, wide, point, [0i32; 4], &mut out)),
            &["float4", "`[i32; 4]`"],
        );

        let mut points = stream.upload(&[point; 2])?;
        run(&stream, "shift_points", 2, (&mut points, 2))?;
        assert_eq!(stream.download(&points)?, [Point { id: 12, ..point }; 2]);
        invalid(run(&stream, "shift_points", 1, (&mut out, 1)), &["Point", "view of `f32`"]);
        Ok(())
    });
}

#[test]
fn a_transparent_wrapper_passes_as_its_field() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (from, mut to) = (stream.upload(&[Salt(2)])?, stream.upload_value(1u32)?);
        run(&stream, "mix_in", 1, (&from, &mut to, Salt(100), 1))?;
        assert_eq!(stream.download_value(&to)?, 133);
        invalid(run(&stream, "mix_in", 1, (&from, &mut to, 0u32, Salt(1))), &["`int`", "`Salt`"]);
        Ok(())
    });
}

#[test]
fn inherited_kernels_have_short_spellings() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (input, mut output) = (stream.upload(&[1i32, 2])?, stream.zeros::<i32>(2)?);
        run(&stream, "inherited_negate", 2, (arg::read_only(&input), &mut output, 2))?;
        assert_eq!(stream.download(&output)?, [-1, -2]);
        run(&stream, "inherited_negate", 1, (arg::in_place(output.slice_mut(1..)?), 1))?;
        assert_eq!(stream.download(&output)?, [-1, 2]);

        let mut byte = stream.upload_value(0u32)?;
        run(&stream, "first_byte", 1, (input.slice(1..)?, &mut byte))?;
        assert_eq!(stream.download_value(&byte)?, 2);

        run(&stream, "or_default", 1, (arg::null(), output.slice_mut(1..)?))?;
        run(&stream, "or_default", 1, (Some(&input), output.slice_mut(..1)?))?;
        assert_eq!(stream.download(&output)?, [1, -1]);
        run(&stream, "or_default", 1, (None::<&DeviceBuffer<i32>>, &mut output))?;
        assert_eq!(stream.download(&output)?, [-1, -1]);
        Ok(())
    });
}

#[test]
fn floats_feed_a_vector_pointer_only_when_spelled_so_and_aligned() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let floats = stream.upload(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0])?;
        let mut sums = stream.zeros::<f32>(2)?;
        run(&stream, "sum_lanes", 2, (floats.cast::<[f32; 4]>()?, &mut sums, 2))?;
        assert_eq!(stream.download(&sums)?, [10.0, 26.0]);
        run(&stream, "sum_lanes", 1, (arg::untyped(floats.slice(4..)?), &mut sums, 1))?;
        assert_eq!(stream.download(&sums)?, [26.0, 26.0]);
        invalid(run(&stream, "sum_lanes", 1, (&floats, &mut sums, 1)), &["float4", "`cast`"]);
        invalid(
            run(&stream, "sum_lanes", 1, (arg::untyped(floats.slice(1..)?), &mut sums, 1)),
            &["aligned to 16", "byte 4"],
        );
        invalid(
            run(&stream, "sum_lanes", 1, (floats.slice(1..5)?.cast::<[f32; 4]>()?, &mut sums, 1)),
            &["aligned to 16"],
        );
        Ok(())
    });
}

#[test]
fn arguments_come_from_a_list_or_a_struct() {
    struct Target<'a>(DeviceViewMut<'a, u32>, u32);
    impl KernelParameters for Target<'_> {
        fn add_to<'a>(self, arguments: &mut Arguments<'a>)
        where
            Self: 'a,
        {
            let len = self.0.len() as i32;
            arguments.push((self.0, self.1, len));
        }
    }
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (from, mut to) = (stream.upload(&[1u32, 2])?, stream.zeros::<u32>(2)?);
        let mut list = Arguments::new();
        list.push(Target(to.as_view_mut(), 10));
        run(&stream, "mix_in", 2, (&from, &list))?;
        run(&stream, "mix_in", 2, (&from, list))?;
        assert_eq!(stream.download(&to)?, [11 * 32, 12 * 32]);
        Ok(())
    });
}

fn compiled(device: &Device, text: &str) -> Result<warpline::Kernel> {
    device.compile(Source::cuda(text))?.kernel("k")
}

#[test]
fn more_arguments_than_fit_the_stack_arrive_in_order() {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let list = |each: &dyn Fn(usize) -> String| (0..80).map(each).collect::<String>();
        let (parameters, body) =
            (list(&|i| format!(", long long a{i}")), list(&|i| format!("out[{i}] = a{i};")));
        let kernel = compiled(
            device,
            &format!("__global__ void k(long long* out{parameters}) {{ {body} }}"),
        )?;
        let stream = device.new_stream()?;
        let mut out = stream.zeros::<i64>(80)?;
        let mut arguments = Arguments::new();
        arguments.push(&mut out);
        (0..80i64).for_each(|value| _ = arguments.push(value * value));
        // SAFETY: one thread writes 80 elements.
        unsafe { stream.launch(&kernel, Grid::blocks(1, 1), arguments) }?;
        assert_eq!(
            stream.download(&out)?,
            (0..80).map(|value| value * value).collect::<Vec<i64>>()
        );
        Ok(())
    });
}

#[test]
fn bool_passes_by_value_and_as_untyped_bytes() {
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let kernel = compiled(
            device,
            "__global__ void k(bool flip, bool* flags, size_t at) { flags[at] ^= flip; }",
        )?;
        let stream = device.new_stream()?;
        let mut flags = stream.upload(&[1u8, 0])?;
        // SAFETY: one thread touches element 1, which holds a valid `bool`.
        unsafe {
            stream.launch(&kernel, Grid::blocks(1, 1), (true, arg::untyped(&mut flags), 1usize))?;
            invalid(
                stream.launch(&kernel, Grid::blocks(1, 1), (1u8, arg::untyped(&mut flags), 1usize)),
                &["`bool`", "`u8`"],
            );
            invalid(
                stream.launch(&kernel, Grid::blocks(1, 1), (true, &mut flags, 1usize)),
                &["`bool*`", "arg::untyped"],
            );
        }
        assert_eq!(stream.download(&flags)?, [1, 1]);
        Ok(())
    });
}

#[test]
fn memory_behind_a_pointer_in_a_struct_is_ordered_when_declared() {
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Job {
        cell: warpline::DevicePtr<i32>,
        amount: i64,
    }
    on_devices("a device for CUDA C++", runs_cuda_source, |device| {
        let text = "struct Job { int* cell; long long amount; };
                    __global__ void k(Job job, const int* factor) { *job.cell += job.amount * *factor; }";
        let (kernel, stream, other) =
            (compiled(device, text)?, device.new_stream()?, device.new_stream()?);
        let (mut cell, factor) = (stream.upload(&[1i32])?, stream.upload(&[2i32])?);
        let job = Job { cell: cell.as_ptr()?, amount: 5 };
        delay(&stream)?;
        // SAFETY: one thread touches the declared memory.
        unsafe {
            stream.launch(
                &kernel,
                Grid::blocks(1, 1),
                (job, arg::also(&mut cell), factor.as_ptr()?, arg::also(&factor)),
            )
        }?;
        assert_eq!(other.download(&cell)?, [11]);
        Ok(())
    });
}

#[test]
fn eight_threads_launch_one_kernel_without_a_mix_up() {
    on_each_device(|device| {
        let (shared_stream, zeros) = (device.new_stream()?, device.new_stream()?.zeros::<u32>(3)?);
        let work = |thread: u32| -> Result<()> {
            let stream = if thread < 4 { device.new_stream()? } else { shared_stream.clone() };
            let mut to = stream.zeros::<u32>(3)?;
            (0..50).try_for_each(|step| mix_in(&stream, &zeros, &mut to, thread * 100 + step))?;
            let expected = (0..50).fold(0, |to, step| mixed(0, to, thread * 100 + step));
            assert_eq!(stream.download(&to)?, [expected; 3]);
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || work(thread))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}
