//! Shared tensors: which copies are current, and when values move.

mod support;

use support::{devices, on_devices, on_each_device, refused};
use warpline::{Device, DeviceId, Error, ErrorKind, Result, cuda};
use warpline_ops::{SharedTensor, Tensor, TensorMut, TensorView, blas};

fn host() -> Device {
    Device::open(DeviceId::Cpu).unwrap()
}

fn on_other_devices(test: impl Fn(&Device) -> Result<()>) {
    on_devices("a device besides the CPU", |device| *device != host(), test);
}

#[test]
fn reading_copies_only_when_stale() {
    on_other_devices(|device| {
        let stream = device.new_stream()?;
        let mut tensor = SharedTensor::from_slice([3], &[1, 2, 3])?;
        assert_eq!(stream.download(tensor.read(device)?)?, [1, 2, 3]);
        tensor.read(device)?;
        tensor.read(&host())?;
        assert_eq!(tensor.transfer_count(), 1);

        stream.fill(tensor.read_write(device)?.into_slice(..1)?, 9)?;
        assert_eq!((tensor.transfer_count(), tensor.is_current_on(&host())), (1, false));
        assert_eq!(*tensor.read(&host())?.read()?, [9, 2, 3]);
        assert_eq!((tensor.transfer_count(), tensor.is_current_on(device)), (2, true));
        Ok(())
    });
}

#[test]
fn write_only_copies_nothing() {
    on_other_devices(|device| {
        let mut tensor = SharedTensor::from_slice([2], &[1, 2])?;
        device.new_stream()?.fill(tensor.write_only(device)?, 7)?;
        assert!(!tensor.is_current_on(&host()));
        assert_eq!((tensor.to_vec()?, tensor.transfer_count()), (vec![7, 7], 0));
        Ok(())
    });
}

#[test]
fn values_move_between_any_two_devices() -> Result<()> {
    for (from, to) in devices().iter().flat_map(|a| devices().iter().map(move |b| (a, b))) {
        let mut tensor = SharedTensor::new([2, 2])?;
        from.new_stream()?.upload_into(&[1u8, 2, 3, 4], tensor.write_only(from)?)?;
        assert_eq!(to.new_stream()?.download(tensor.read(to)?)?, [1, 2, 3, 4]);
        assert_eq!(tensor.transfer_count(), usize::from(from != to));
    }
    Ok(())
}

#[test]
fn many_threads_refresh_a_copy_once() {
    on_other_devices(|device| {
        let values: Vec<u32> = (0..100_000).collect();
        let tensor = SharedTensor::from_slice([values.len()], &values)?;
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let (stream, view) = (device.new_stream().unwrap(), tensor.read(device));
                    assert!(stream.download(view.unwrap()).unwrap() == values);
                });
            }
        });
        assert_eq!(tensor.transfer_count(), 1);
        Ok(())
    });
}

#[test]
fn a_tensor_never_written_cannot_be_read() {
    on_each_device(|device| {
        let mut tensor = SharedTensor::<f32>::new([4])?;
        refused(tensor.read(device), ErrorKind::InvalidInput, &["never been written"]);
        refused(tensor.read_write(device), ErrorKind::InvalidInput, &["never been written"]);
        refused(tensor.to_vec(), ErrorKind::InvalidInput, &["never been written"]);
        tensor.write_only(device)?;
        tensor.resize([2, 5])?;
        refused(tensor.read(device), ErrorKind::InvalidInput, &["never been written"]);
        assert_eq!(tensor.write_only(device)?.len(), 10);
        Ok(())
    });
}

#[test]
fn dropping_the_only_current_copy_keeps_the_values() {
    on_other_devices(|device| {
        let mut tensor = SharedTensor::from_buffer([2], device.new_stream()?.upload(&[5, 6])?)?;
        tensor.drop_copy(device)?;
        assert!(!tensor.is_current_on(device));
        refused(tensor.drop_copy(&host()), ErrorKind::InvalidInput, &["only current"]);
        tensor.read(device)?;
        tensor.drop_copy(&host())?;
        assert_eq!(tensor.to_vec()?, [5, 6]);
        Ok(())
    });
}

#[test]
fn a_failed_write_leaves_the_tensor_as_it_was() {
    on_each_device(|device| {
        let mut tensor = SharedTensor::from_slice([2], &[1, 2])?;
        let failure =
            |_: warpline::DeviceViewMut<i32>| Err::<(), _>(Error::new(ErrorKind::Io, "no"));
        let written = tensor.as_tensor_mut().overwrite(&device.new_stream()?, failure);
        refused(written, ErrorKind::Io, &["no"]);
        assert_eq!(tensor.to_vec()?, [1, 2]);
        Ok(())
    });
}

#[test]
fn a_recorded_graph_sees_new_values() {
    on_each_device(|device| {
        let stream = device.new_stream()?;
        let (mut x, mut y) = (SharedTensor::from_slice([2], &[1, 2])?, SharedTensor::new([2])?);
        let graph = stream.record(|stream| stream.copy(x.read(device)?, y.write_only(device)?))?;
        for values in [[3, 4], [5, 6]] {
            x.write_only(&host())?.write()?.copy_from_slice(&values);
            x.read(device)?;
            stream.replay(&graph)?;
            assert_eq!(y.to_vec()?, values);
        }
        Ok(())
    });
}

#[test]
fn shapes_must_fit_their_elements() -> Result<()> {
    let wrong = ErrorKind::InvalidInput;
    refused(SharedTensor::from_slice([2, 3], &[0; 5]), wrong, &["[2, 3] has 6", "has 5"]);
    refused(SharedTensor::<u8>::new([usize::MAX, 2]), wrong, &["too large"]);
    refused(SharedTensor::<u8>::new([1 << 40, 1 << 40, 0]), wrong, &["too large"]);
    let mut tensor = SharedTensor::from_slice([2, 3], &[1, 2, 3, 4, 5, 6])?;
    refused(tensor.reshape([4]), wrong, &["[4] has 4", "has 6"]);
    refused(tensor.as_tensor().into_shape([7]), wrong, &["[7] has 7", "has 6"]);
    tensor.reshape([3, 1, 2])?;
    assert_eq!((tensor.shape(), tensor.to_vec()?), (&[3, 1, 2][..], vec![1, 2, 3, 4, 5, 6]));
    assert_eq!(SharedTensor::from_slice([], &[8])?.len(), 1);
    assert_eq!(SharedTensor::<i32>::from_slice([3, 0], &[])?.to_vec()?, [0; 0]);
    Ok(())
}

#[test]
fn plain_memory_stays_on_its_device() {
    on_other_devices(|device| {
        let buffer = device.new_stream()?.zeros::<f32>(6)?;
        let view = TensorView::new(buffer.as_view(), [2, 3])?;
        refused(view.read(&host()), ErrorKind::WrongDevice, &[&device.id().to_string(), "cpu"]);
        Ok(())
    });
}

#[test]
fn a_context_closes_after_tensors_and_operations_have_used_it() {
    on_devices("a CUDA device", support::is_cuda, |device| {
        let context = cuda::Context::new(device.id(), cuda::ContextFlags::new())?;
        let (mut a, mut c) =
            (SharedTensor::from_slice([1, 1], &[3.0f32])?, SharedTensor::new([1, 1])?);
        blas::gemm(&context.device().new_stream()?, &blas::Gemm::new(), &a, &a, &mut c)?;
        refused(context.close(), ErrorKind::Busy, &[]);
        a.drop_copy(context.device())?;
        c.drop_copy(context.device())?;
        context.close()?;
        blas::gemm(&device.new_stream()?, &blas::Gemm::new(), &c, &c, &mut a)?;
        assert_eq!(a.to_vec()?, [81.0]);
        Ok(())
    });
}
