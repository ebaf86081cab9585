//! A tensor with a copy on each device that has used it.
//!
//! A copy goes stale only under `&mut self`, when no view of it is left. So `&self` may refresh a
//! stale copy, and may lend a current one for as long as it is borrowed. A device's copy keeps its
//! memory while it is stale, so that a recorded graph goes on seeing the tensor.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use warpline::{
    Device, DeviceBuffer, DeviceId, DeviceView, DeviceViewMut, Element, Result, Stream,
};

use super::shape::{self, Shape, element_count};
use crate::cache::{Cache, lock};
use crate::error::{bail, error};

/// A tensor that follows the computation between devices.
///
/// Memory appears on a device at its first use there, and is copied only when it is stale. The
/// host's copy is the CPU device's.
///
/// ```
/// use warpline_ops::SharedTensor;
///
/// let device = warpline::Device::best()?;
/// let stream = device.new_stream()?;
/// let mut tensor = SharedTensor::from_slice([2, 2], &[1, 2, 3, 4])?;
/// stream.fill(tensor.read_write(&device)?.into_slice(2..)?, 0)?;
/// assert_eq!(tensor.to_vec()?, [1, 2, 0, 0]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct SharedTensor<T: Element> {
    shape: Shape,
    first: Link<T>,
    transfers: AtomicUsize,
}

/// The copies are a list that can grow behind a shared borrow.
type Link<T> = OnceLock<Box<Replica<T>>>;

struct Replica<T: Element> {
    device: Device,
    current: OnceLock<DeviceBuffer<T>>,
    /// Its lock is held during a refresh.
    stale: Mutex<Option<DeviceBuffer<T>>>,
    stream: OnceLock<Arc<Stream>>,
    next: Link<T>,
}

impl<T: Element> Replica<T> {
    /// The stream that allocates and refreshes the copies on this device. The runtime orders it
    /// with whichever streams use them. It ends with the last tensor, so that a context can close.
    fn stream(&self) -> Result<&Stream> {
        static STREAMS: Cache<Device, Arc<Mutex<Weak<Stream>>>> = Cache::new();
        if let Some(stream) = self.stream.get() {
            return Ok(stream);
        }
        let shared = STREAMS.get(&self.device, || Ok(Arc::default()))?;
        let mut shared = lock(&shared);
        let stream = shared.upgrade().map_or_else(|| self.device.new_stream().map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&stream);
        Ok(self.stream.get_or_init(|| stream))
    }
}

pub(super) fn host() -> Result<Device> {
    Device::open(DeviceId::Cpu)
}

impl<T: Element> SharedTensor<T> {
    /// A tensor with no memory and no values yet. The shape `[]` has one element.
    ///
    /// # Errors
    /// If the number of elements overflows.
    pub fn new(shape: impl AsRef<[usize]>) -> Result<Self> {
        element_count(shape.as_ref())?;
        Ok(Self { shape: shape.as_ref().into(), first: Link::new(), transfers: 0.into() })
    }

    /// A tensor of these values, in row-major order.
    ///
    /// # Errors
    /// If the shape has another number of elements, or there is no room.
    pub fn from_slice(shape: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        shape::holding(shape.as_ref(), values.len())?;
        Self::upload(shape.as_ref(), values)
    }

    /// A tensor of the bytes of `values`.
    pub(super) fn upload<U: Element>(shape: &[usize], values: &[U]) -> Result<Self> {
        let mut tensor = Self::new(shape)?;
        let stream = tensor.replica(&host()?).stream()?.clone();
        tensor.overwrite(&stream, |to| stream.upload_into(values, to.into_cast()?))?;
        Ok(tensor)
    }

    /// A tensor whose only copy is `buffer`.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn from_buffer(shape: impl AsRef<[usize]>, buffer: DeviceBuffer<T>) -> Result<Self> {
        let tensor = Self::new(shape::holding(shape.as_ref(), buffer.len())?)?;
        tensor.replica(&buffer.device()).current.get_or_init(|| buffer);
        Ok(tensor)
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Whether `device` has a copy that is not stale.
    pub fn is_current_on(&self, device: &Device) -> bool {
        self.current_copies().any(|(holder, _)| holder == device)
    }

    /// How many times its values have been copied from one device to another.
    pub fn transfer_count(&self) -> usize {
        self.transfers.load(Ordering::Relaxed)
    }

    /// The elements on `device`, copied there if that copy is stale. Other copies stay current.
    ///
    /// # Errors
    /// If the tensor has never been written, or there is no room.
    pub fn read(&self, device: &Device) -> Result<DeviceView<'_, T>> {
        let replica = self.replica(device);
        if let Some(buffer) = replica.current.get() {
            return Ok(buffer.as_view());
        }
        let mut stale = lock(&replica.stale);
        if let Some(buffer) = replica.current.get() {
            return Ok(buffer.as_view());
        }
        let ((_, source), stream) = (self.source()?, replica.stream()?);
        let mut buffer = stale.take().map_or_else(|| stream.alloc(self.len()), Ok)?;
        if let Err(error) = stream.copy(source, &mut buffer) {
            *stale = Some(buffer);
            return Err(error);
        }
        self.transfers.fetch_add(1, Ordering::Relaxed);
        Ok(replica.current.get_or_init(|| buffer).as_view())
    }

    /// As [`read`](Self::read), and all other copies become stale.
    ///
    /// # Errors
    /// If the tensor has never been written, or there is no room.
    pub fn read_write(&mut self, device: &Device) -> Result<DeviceViewMut<'_, T>> {
        self.read(device)?;
        self.write_only(device)
    }

    /// The memory on `device`, with unspecified values. All other copies become stale.
    ///
    /// # Errors
    /// If there is no room. The tensor is then as it was.
    pub fn write_only(&mut self, device: &Device) -> Result<DeviceViewMut<'_, T>> {
        let stream = self.replica(device).stream()?.clone();
        self.overwrite(&stream, |_| Ok(()))?;
        let buffer = self.replicas_mut().find_map(|(_, current, _)| current.get_mut());
        buffer.map(DeviceBuffer::as_view_mut).ok_or_else(never_written)
    }

    /// Waits for the values and copies them to the host. It keeps no copy for the next call.
    ///
    /// # Errors
    /// If the tensor has never been written, or the work that wrote it failed.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.download()
    }

    /// The bytes of the values, as elements of any type.
    pub(super) fn download<U: Element>(&self) -> Result<Vec<U>> {
        let (device, buffer) = self.source()?;
        self.replica(device).stream()?.download(buffer.cast()?)
    }

    /// Gives the same elements another shape.
    ///
    /// # Errors
    /// If the shape has another number of elements.
    pub fn reshape(&mut self, shape: impl AsRef<[usize]>) -> Result<()> {
        self.shape = shape::holding(shape.as_ref(), self.len())?;
        Ok(())
    }

    /// Gives it any shape, and frees every copy. It then counts as never written.
    ///
    /// # Errors
    /// If the number of elements overflows. The tensor is then as it was.
    pub fn resize(&mut self, shape: impl AsRef<[usize]>) -> Result<()> {
        *self = Self { transfers: self.transfer_count().into(), ..Self::new(shape)? };
        Ok(())
    }

    /// Frees the copy on `device`. If that is the only current one, the values move to the host.
    ///
    /// # Errors
    /// If the only current copy is the host's own, or moving it fails.
    pub fn drop_copy(&mut self, device: &Device) -> Result<()> {
        if self.is_current_on(device) && self.current_copies().count() == 1 {
            let host = host()?;
            if *device == host {
                bail!(InvalidInput, "the copy on {device} is the tensor's only current one");
            }
            self.read(&host)?;
        }
        let mut rest = self.first.take();
        while let Some(mut replica) = rest {
            rest = replica.next.take();
            if replica.device != *device {
                replica.next = std::mem::take(&mut self.first);
                self.first = replica.into();
            }
        }
        Ok(())
    }

    /// Lends the memory on the stream's device. Only a `write` that succeeds changes which copies
    /// are current.
    pub(super) fn overwrite<R>(
        &mut self,
        stream: &Stream,
        write: impl FnOnce(DeviceViewMut<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let (device, len) = (stream.device(), self.len());
        self.replica(device);
        let own = self.replicas_mut().find(|(holder, ..)| *holder == device);
        let (_, current, stale) = own.ok_or_else(never_written)?;
        let buffer = match (current.get_mut(), stale) {
            (Some(buffer), _) | (None, Some(buffer)) => buffer,
            (None, stale) => stale.insert(stream.alloc(len)?),
        };
        let result = write(buffer.as_view_mut())?;
        for (holder, current, stale) in self.replicas_mut() {
            match current.take().or(stale.take()) {
                Some(buffer) if holder == device => *current = buffer.into(),
                buffer => *stale = buffer,
            }
        }
        Ok(result)
    }

    /// The current copy to read from: the host's if it is one, as others would pass through there.
    fn source(&self) -> Result<(&Device, &DeviceBuffer<T>)> {
        let nearest = self.current_copies().min_by_key(|(device, _)| device.id() != DeviceId::Cpu);
        nearest.ok_or_else(never_written)
    }

    fn current_copies(&self) -> impl Iterator<Item = (&Device, &DeviceBuffer<T>)> {
        std::iter::successors(self.first.get(), |replica| replica.next.get())
            .filter_map(|replica| Some((&replica.device, replica.current.get()?)))
    }

    /// The entry for `device`, which is added if it is missing.
    fn replica(&self, device: &Device) -> &Replica<T> {
        let mut link = &self.first;
        loop {
            let replica = link.get_or_init(|| {
                let (current, stale, stream, next) = Default::default();
                Box::new(Replica { device: device.clone(), current, stale, stream, next })
            });
            if replica.device == *device {
                return replica;
            }
            link = &replica.next;
        }
    }

    fn replicas_mut(&mut self) -> impl Iterator<Item = ReplicaParts<'_, T>> {
        let mut link = Some(&mut self.first);
        std::iter::from_fn(move || {
            let Replica { device, current, stale, next, .. } = &mut **link.take()?.get_mut()?;
            link = Some(next);
            Some((&*device, current, stale.get_mut().unwrap_or_else(|poison| poison.into_inner())))
        })
    }
}

type ReplicaParts<'a, T> =
    (&'a Device, &'a mut OnceLock<DeviceBuffer<T>>, &'a mut Option<DeviceBuffer<T>>);

fn never_written() -> warpline::Error {
    error!(InvalidInput, "the tensor has never been written")
}

impl<T: Element> fmt::Debug for SharedTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let current: Vec<String> =
            self.current_copies().map(|(device, _)| device.id().to_string()).collect();
        write!(f, "SharedTensor({:?}, current on [{}])", self.shape, current.join(", "))
    }
}
