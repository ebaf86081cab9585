//! DLPack against structs that are laid out here, word by word, from `dlpack.h`. The tests of
//! `examples/pytorch` meet NumPy's and PyTorch's.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};

use warpline::dlpack::{self, Abi, Tensor};
use warpline::{Device, DeviceId, DeviceView, ErrorKind, Result, Stream};

use crate::common::{
    alone_on_devices, is_cuda, is_opencl, on_devices, refused, runs_cuda_source, watchdog,
};
use crate::support::{PATIENCE, delay, hold};

/// (code, bits, lanes)
const INT32: (u8, u8, u16) = (0, 32, 1);

/// A `DLTensor`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Plain {
    data: usize,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type Deleter = unsafe extern "C" fn(*mut c_void);

#[repr(C)]
struct Legacy(Plain, *mut Kept, Deleter);

#[repr(C)]
struct Versioned([u32; 2], *mut Kept, Deleter, u64, Plain);

/// As Python's lock, which the deleter takes if the first element is the value below.
static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
const NEEDS_THE_LOCK: i32 = 77;

/// What a producer keeps alive. Its deleter sends the elements as they then are.
struct Kept(Vec<i32>, [Vec<i64>; 2], Sender<Vec<i32>>);

unsafe extern "C" fn delete<const VERSIONED: bool>(raw: *mut c_void) {
    // SAFETY: `Producer::lend` leaked both boxes.
    let Kept(values, _, deleted) = *unsafe {
        Box::from_raw(match VERSIONED {
            true => Box::from_raw(raw.cast::<Versioned>()).1,
            false => Box::from_raw(raw.cast::<Legacy>()).1,
        })
    };
    drop((values.first() == Some(&NEEDS_THE_LOCK)).then(|| LOCK.lock()));
    let _ = deleted.send(values);
}

/// Another library with the numbers 0 to 7.
struct Producer {
    abi: Abi,
    version: [u32; 2],
    flags: u64,
    shape: Vec<i64>,
    strides: Vec<i64>,
    change: fn(&mut Plain),
}

impl Producer {
    fn of(shape: &[i64]) -> Self {
        let (abi, shape) = (Abi::Versioned, shape.to_vec());
        Self { abi, version: [1, 3], flags: 0, shape, strides: vec![], change: |_| {} }
    }

    fn lend(self) -> (Result<Tensor>, Receiver<Vec<i32>>) {
        let (sender, deleted) = channel();
        let mut kept = Kept((0..8).collect(), [self.shape, self.strides], sender);
        let (code, bits, lanes) = INT32;
        let mut plain = Plain {
            data: kept.0.as_mut_ptr() as usize,
            device: [1, 0],
            ndim: kept.1[0].len() as i32,
            code,
            bits,
            lanes,
            shape: kept.1[0].as_ptr(),
            strides: if kept.1[1].is_empty() { std::ptr::null() } else { kept.1[1].as_ptr() },
            byte_offset: 0,
        };
        (self.change)(&mut plain);
        let kept = Box::into_raw(Box::new(kept));
        let raw = match self.abi {
            Abi::Legacy => Box::into_raw(Box::new(Legacy(plain, kept, delete::<false>))).cast(),
            _ => {
                let versioned = Versioned(self.version, kept, delete::<true>, self.flags, plain);
                Box::into_raw(Box::new(versioned)).cast()
            }
        };
        // SAFETY: the struct is of that kind, and is given up.
        (unsafe { Tensor::from_raw(raw, self.abi) }, deleted)
    }
}

fn cpu() -> Result<Stream> {
    Device::open(DeviceId::Cpu)?.new_stream()
}

fn imported(producer: Producer) -> Result<Vec<i32>> {
    let (stream, (tensor, deleted)) = (cpu()?, producer.lend());
    // SAFETY: nothing else uses the elements.
    let values = tensor.and_then(|tensor| unsafe { dlpack::import(&stream, &tensor) });
    let values = values.and_then(|buffer| stream.download(&buffer));
    deleted.recv_timeout(PATIENCE).expect("the deleter runs, whatever the outcome");
    values
}

#[test]
fn the_deleter_runs_once_and_after_our_work_on_the_producers_own_memory() -> Result<()> {
    for abi in [Abi::Versioned, Abi::Legacy] {
        let offset: fn(&mut Plain) = |plain| plain.byte_offset = 4;
        let (tensor, deleted) = Producer { abi, change: offset, ..Producer::of(&[2, 3]) }.lend();
        let (tensor, stream) = (tensor?, cpu()?);
        assert_eq!((tensor.shape(), tensor.device()), (&[2, 3][..], Some(DeviceId::Cpu)));
        // SAFETY: nothing else uses the elements.
        let mut buffer = unsafe { dlpack::import::<i32>(&stream, &tensor) }?;
        let held = hold(&stream)?;
        stream.fill(&mut buffer, -1)?;
        drop((tensor, buffer));
        let early = deleted.recv_timeout(std::time::Duration::from_millis(20));
        assert!(early.is_err(), "the deleter ran before the fill");
        drop(held);
        assert_eq!(deleted.recv_timeout(PATIENCE).unwrap(), [0, -1, -1, -1, -1, -1, -1, 7]);
        assert!(deleted.recv_timeout(PATIENCE).is_err());
    }
    Ok(())
}

#[test]
fn a_deleter_that_needs_the_callers_lock_holds_up_neither_frees_nor_callbacks() -> Result<()> {
    let _watchdog = watchdog(PATIENCE);
    let (stream, (tensor, deleted)) = (cpu()?, Producer::of(&[8]).lend());
    // SAFETY: nothing else uses the elements.
    let mut buffer = unsafe { dlpack::import::<i32>(&stream, &tensor?) }?;
    let (held, locked, (sender, called)) = (hold(&stream)?, LOCK.lock(), channel());
    stream.fill(&mut buffer, NEEDS_THE_LOCK)?;
    drop((buffer, held));
    for _ in 0..20 {
        drop(stream.zeros::<u8>(100)?);
        stream.device().pool().trim()?;
        let sender = sender.clone();
        stream.on_complete(move |done| sender.send(done).unwrap())?;
        called.recv().unwrap()?;
    }
    assert!(deleted.try_recv().is_err());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| dlpack::wait_for_deleters(&stream));
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert!(!waiter.is_finished());
        drop(locked);
        waiter.join().unwrap()
    })?;
    assert_eq!(deleted.try_recv().unwrap(), [NEEDS_THE_LOCK; 8]);
    Ok(())
}

#[test]
fn a_wait_for_deleters_covers_work_that_has_only_just_ended() -> Result<()> {
    let stream = cpu()?;
    for _ in 0..30 {
        let (tensor, deleted) = Producer::of(&[8]).lend();
        // SAFETY: nothing else uses the elements.
        let mut buffer = unsafe { dlpack::import::<i32>(&stream, &tensor?) }?;
        let held = hold(&stream)?;
        stream.fill(&mut buffer, -1)?;
        drop(buffer);
        // The thread that frees then looks only now and then.
        std::thread::sleep(std::time::Duration::from_millis(10));
        drop(held);
        dlpack::wait_for_deleters(&stream)?;
        assert_eq!(deleted.try_recv().unwrap(), [-1; 8]);
    }
    Ok(())
}

#[test]
fn the_deleter_of_idle_memory_runs_within_the_last_drop() -> Result<()> {
    let (stream, (tensor, deleted)) = (cpu()?, Producer::of(&[8]).lend());
    // SAFETY: nothing else uses the elements.
    let buffer = unsafe { dlpack::import::<i32>(&stream, &tensor?) }?;
    stream.synchronize()?;
    assert_eq!(deleted.try_recv(), Err(TryRecvError::Empty));
    drop(buffer);
    assert!(deleted.try_recv().is_ok());
    Ok(())
}

#[test]
fn every_way_to_say_row_major_is_accepted() -> Result<()> {
    let strided = |shape: &[i64], strides: &[i64]| {
        imported(Producer { strides: strides.to_vec(), ..Producer::of(shape) })
    };
    assert_eq!(strided(&[2, 2], &[2, 1])?, [0, 1, 2, 3]);
    assert_eq!(strided(&[1, 3, 1], &[99, 1, -5])?, [0, 1, 2]);
    assert_eq!(strided(&[4, 0], &[7, 7])?, [0; 0]);
    assert_eq!(strided(&[], &[])?, [0]);
    assert_eq!(imported(Producer { change: |it| it.data = 0, ..Producer::of(&[0]) })?, [0; 0]);
    Ok(())
}

#[test]
fn a_tensor_that_does_not_fit_is_refused_with_the_cause_and_still_deleted() {
    use ErrorKind::{InvalidInput, OutOfMemory, Unsupported, WrongDevice};
    let changed = |change| Producer { change, ..Producer::of(&[4]) };
    let strided = |strides: [i64; 2]| Producer { strides: strides.into(), ..Producer::of(&[2, 2]) };
    let cases = [
        (changed(|it| it.code = 2), InvalidInput, "holds float32, but `i32`"),
        (changed(|it| it.code = 1), InvalidInput, "holds uint32"),
        (changed(|it| it.bits = 16), InvalidInput, "holds int16"),
        (changed(|it| it.lanes = 2), InvalidInput, "holds int32x2"),
        (changed(|it| it.code = 17), InvalidInput, "type 17 of 32 bits"),
        (changed(|it| it.device = [2, 1]), WrongDevice, "on cuda:1, but the stream is on cpu"),
        (changed(|it| it.device = [10, 0]), WrongDevice, "DLPack's type 10"),
        (changed(|it| it.byte_offset = 2), InvalidInput, "misaligned for `i32`"),
        (changed(|it| it.byte_offset = u64::MAX), InvalidInput, "no 16 bytes can lie at"),
        (changed(|it| it.data = 0), InvalidInput, "no 16 bytes can lie at 0x0"),
        (changed(|it| it.ndim = -1), InvalidInput, "-1 axes"),
        (changed(|it| it.shape = std::ptr::null()), InvalidInput, "no valid shape"),
        (strided([1, 2]), InvalidInput, "strides [2, 1], but has [1, 2]"),
        (strided([4, 1]), InvalidInput, "contiguous"),
        (strided([0, 1]), InvalidInput, "contiguous"),
        (Producer::of(&[2, -1]), InvalidInput, "[2, -1] cannot be the shape"),
        (Producer::of(&[1 << 40, 1 << 40]), InvalidInput, "too large"),
        (Producer::of(&[1 << 62]), OutOfMemory, "more bytes than can be addressed"),
        (Producer { flags: 1, ..Producer::of(&[4]) }, InvalidInput, "`import_read_only`"),
        (Producer { version: [2, 0], ..Producer::of(&[4]) }, Unsupported, "DLPack 2.0"),
    ];
    for (producer, kind, cause) in cases {
        refused(imported(producer), kind, &[cause]);
    }
    // SAFETY: null is allowed.
    refused(
        unsafe { Tensor::from_raw(std::ptr::null_mut(), Abi::Legacy) },
        InvalidInput,
        &["null"],
    );
}

#[test]
fn a_read_only_tensor_can_be_read_and_stays_read_only_when_passed_on() -> Result<()> {
    let (stream, tensor) = (cpu()?, Producer { flags: 1, ..Producer::of(&[3]) }.lend().0?);
    // SAFETY: nothing else uses the elements.
    let buffer = unsafe { dlpack::import_read_only::<i32>(&stream, &tensor) }?;
    assert_eq!(stream.download(&buffer)?, [0, 1, 2]);
    for tensor in [tensor, dlpack::export(&stream, &buffer, &[3])?] {
        assert_eq!(consumed(&tensor)?.0, 1);
        refused(tensor.to_raw(Abi::Legacy), ErrorKind::Unsupported, &["read-only"]);
    }
    Ok(())
}

/// The flags, `DLTensor`, shape and strides that a consumer sees.
fn consumed(tensor: &Tensor) -> Result<(u64, Plain, [Vec<i64>; 2])> {
    let raw = tensor.to_raw(Abi::Versioned)?;
    // SAFETY: it is a `DLManagedTensorVersioned`, which is not used after its deleter.
    unsafe {
        let Versioned([major, _], _, deleter, flags, plain) = raw.cast::<Versioned>().read();
        assert_eq!(major, 1);
        let list = |first| std::slice::from_raw_parts(first, plain.ndim as usize).to_vec();
        let lists = [plain.shape, plain.strides].map(list);
        deleter(raw);
        Ok((flags, plain, lists))
    }
}

#[test]
fn an_export_describes_the_view_where_it_lies() {
    on_devices("CUDA or the CPU", runs_cuda_source, |device| {
        let stream = device.new_stream()?;
        let mut buffer = stream.zeros::<i32>(30)?;
        let tensor = dlpack::export(&stream, buffer.slice_mut(5..29)?, &[2, 3, 4])?;
        let (flags, plain, lists) = consumed(&tensor)?;
        assert_eq!((flags, lists), (0, [vec![2, 3, 4], vec![12, 4, 1]]));
        assert_eq!(plain.data as u64 + plain.byte_offset, buffer.as_ptr()?.address() + 20);
        assert_eq!((plain.code, plain.bits, plain.lanes), INT32);
        assert_eq!(plain.device[0], if is_cuda(device) { 2 } else { 1 });
        assert_eq!(tensor.device(), Some(device.id()));

        refused(dlpack::export(&stream, &buffer, &[7, 4]), ErrorKind::InvalidInput, &["28", "30"]);
        // SAFETY: the view is not used after the buffer.
        let raw = unsafe { DeviceView::from_raw_parts(buffer.as_ptr()?, 1) }?;
        refused(dlpack::export(&stream, raw, &[1]), ErrorKind::InvalidInput, &["raw pointer"]);
        let recorded = stream.record(|stream| dlpack::hand_over(stream, &buffer));
        refused(recorded, ErrorKind::Unsupported, &["cannot be recorded"]);
        Ok(())
    });
}

#[test]
fn an_empty_export_points_nowhere() -> Result<()> {
    let stream = cpu()?;
    let (none, some) = (stream.zeros::<i32>(0)?, stream.zeros::<i32>(8)?);
    for empty in [none.slice(..)?, some.slice(4..4)?] {
        assert_eq!(consumed(&dlpack::export(&stream, empty, &[3, 0])?)?.1.data, 0);
    }
    Ok(())
}

#[test]
fn each_element_has_the_code_of_the_header() -> Result<()> {
    fn code<T: warpline::Element>() -> Result<(u8, u8, u16)> {
        let stream = cpu()?;
        let tensor = dlpack::export(&stream, &stream.alloc::<T>(1)?, &[])?;
        assert!(tensor.holds::<T>());
        consumed(&tensor).map(|(_, plain, _)| (plain.code, plain.bits, plain.lanes))
    }
    assert_eq!(
        [code::<i8>()?, code::<u16>()?, code::<i64>()?],
        [(0, 8, 1), (1, 16, 1), (0, 64, 1)]
    );
    assert_eq!([code::<f64>()?, code::<[f32; 2]>()?], [(2, 64, 1), (2, 32, 2)]);
    #[cfg(feature = "half")]
    assert_eq!([code::<half::f16>()?, code::<half::bf16>()?], [(2, 16, 1), (4, 16, 1)]);
    #[cfg(feature = "float8")]
    assert_eq!([code::<float8::F8E4M3>()?, code::<float8::F8E5M2>()?], [(10, 8, 1), (12, 8, 1)]);
    #[cfg(feature = "num-complex")]
    assert_eq!(code::<num_complex::Complex<f64>>()?, (5, 128, 1));
    #[cfg(feature = "derive")]
    {
        #[derive(Clone, Copy, warpline::Element)]
        #[repr(C)]
        struct Pair(f32, i32);
        refused(code::<Pair>(), ErrorKind::Unsupported, &["`Pair`", "cast"]);
    }
    let changed = |change| Producer { change, ..Producer::of(&[1]) }.lend().0;
    assert!(changed(|it| (it.code, it.bits) = (6, 8))?.holds::<u8>());
    assert!(changed(|it| (it.code, it.bits) = (5, 64))?.holds::<[f32; 2]>());
    Ok(())
}

#[test]
fn exported_memory_outlives_its_buffer_and_never_enters_the_pool() {
    alone_on_devices("CUDA or the CPU", runs_cuda_source, |device| {
        let stream = device.new_stream()?;
        let raw =
            dlpack::export(&stream, &mut stream.upload(&[5; 64])?, &[64])?.to_raw(Abi::Legacy)?;
        let other = stream.zeros::<i32>(64)?;
        // SAFETY: the struct is given up, and nothing else uses the elements.
        let back = unsafe { dlpack::import::<i32>(&stream, &Tensor::from_raw(raw, Abi::Legacy)?) }?;
        assert_eq!(stream.download(&back)?, [5; 64]);
        drop(back);
        let pool = device.pool().statistics()?;
        assert_eq!((pool.used_bytes, pool.cached_bytes), (other.byte_len(), 0));
        Ok(())
    });
}

/// The imported twin has its own stamps, as another library's tensor has none of warpline's. So
/// only the stream on which the two meet can order them.
#[test]
fn order_holds_into_a_tensor_and_back_out() {
    on_devices("CUDA or the CPU", runs_cuda_source, |device| {
        let [ours, meeting, theirs] = [(); 3].map(|()| device.new_stream().unwrap());
        let mut buffer = ours.zeros::<i32>(2)?;
        delay(&ours)?;
        ours.fill(&mut buffer, 1)?;
        let tensor = dlpack::export(&meeting, &mut buffer, &[2])?;
        // SAFETY: the two buffers take turns, by `hand_over`.
        let mut twin = unsafe { dlpack::import::<i32>(&meeting, &tensor) }?;
        assert_eq!(theirs.download(&twin)?, [1, 1]);

        delay(&theirs)?;
        theirs.fill(&mut twin, 2)?;
        dlpack::hand_over(&meeting, &mut twin)?;
        dlpack::hand_over(&meeting, &mut buffer)?;
        assert_eq!(ours.download(&buffer)?, [2, 2]);
        Ok(())
    });
}

#[test]
fn pinned_memory_is_exported_for_the_host_once_it_is_written() {
    on_devices(
        "a device",
        |_| true,
        |device| {
            let (stream, mut pinned) = (device.new_stream()?, device.copy_to_pinned(&[0i32])?);
            delay(&stream)?;
            stream.fill(&mut pinned, 9)?;
            let tensor = dlpack::export(&stream, &pinned, &[1])?;
            let plain = consumed(&tensor)?.1;
            // SAFETY: the tensor keeps the element, and nothing writes it any more.
            assert_eq!((plain.device, unsafe { *(plain.data as *const i32) }), ([1, 0], 9));
            Ok(())
        },
    );
}

#[test]
fn managed_memory_is_exported_on_its_gpu() {
    on_devices("CUDA", is_cuda, |device| {
        let managed = warpline::cuda::managed_buffer::<i32>(device, 4)?;
        let tensor = dlpack::export(&device.new_stream()?, &managed, &[4])?;
        assert_eq!(tensor.device(), Some(device.id()));
        assert_eq!(consumed(&tensor)?.1.data as u64, managed.as_ptr()?.address());
        Ok(())
    });
}

#[test]
fn opencl_memory_is_refused_with_the_way_to_share_it() {
    on_devices("OpenCL", is_opencl, |device| {
        let (stream, tensor) = (device.new_stream()?, Producer::of(&[1]).lend().0?);
        let exported = dlpack::export(&stream, &stream.zeros::<u8>(1)?, &[1]);
        refused(exported, ErrorKind::Unsupported, &["`cl_mem`"]);
        // SAFETY: nothing else uses the elements.
        let imported = unsafe { dlpack::import::<i32>(&stream, &tensor) };
        refused(imported, ErrorKind::Unsupported, &["`cl_mem`"]);
        Ok(())
    });
}
