//! Allocating, filling and copying on a stream.

use warpline_types::{Error, ErrorKind, Result, bail, error};

use super::element::{Element, bytes_of};
use super::peer;
use super::span::Span;
use crate::hal::Space;
use crate::runtime::Fencing;
use crate::stream::{Operation, Use};
use crate::{Device, DeviceBuffer, DeviceSlice, DeviceSliceMut, DeviceViewMut, Stream};

/// A fill with a wide value starts from this many bytes made on the host, and doubles them.
const FILL_SEED_BYTES: usize = 64 << 10;

/// A copy between two devices goes through the host in pieces of this size.
const RELAY_BYTES: usize = 64 << 20;

/// Refuses a transfer whose sides differ in length.
#[inline]
pub(super) fn check_lengths(call: &str, from: usize, to: usize) -> Result<()> {
    if from != to {
        bail!(InvalidInput, "{call}: the source has {from} elements, but the destination has {to}");
    }
    Ok(())
}

impl Stream {
    /// Allocates a buffer without filling it. Its contents are unspecified but initialised, and
    /// [checked mode](crate::Device::with_checks) counts them as never written.
    ///
    /// # Errors
    /// If there is not enough memory, even after pending frees and with the pool's cache released.
    #[inline]
    pub fn alloc<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        match self.timeline() {
            Some(timeline) if self.device().is_checked() => {
                let buffer =
                    DeviceBuffer::allocate(self.state(), Space::Device, len, Some(timeline))?;
                self.note_allocation(buffer.span()).map(|()| buffer)
            }
            Some(timeline) => {
                DeviceBuffer::allocate(self.state(), Space::Device, len, Some(timeline))
            }
            None => self.alloc_in_recording(len),
        }
    }

    /// Allocates a buffer and sets all its bytes to zero.
    ///
    /// # Errors
    /// As [`alloc`](Self::alloc).
    pub fn zeros<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let buffer = self.alloc::<T>(len)?;
        self.fill_span(buffer.span(), &[0])?;
        Ok(buffer)
    }

    /// Sets every element of `to` to `value`.
    ///
    /// # Errors
    /// If the memory is on another device or under a host guard.
    pub fn fill<T: Element>(
        &self,
        mut to: impl DeviceSliceMut<Element = T>,
        value: T,
    ) -> Result<()> {
        self.fill_span(to.as_view_mut().into_span(), bytes_of(&[value]))
    }

    fn fill_span(&self, to: Span<'_>, value: &[u8]) -> Result<()> {
        to.check_device(self.state())?;
        let repeats = |width: &usize| {
            value.len().is_multiple_of(*width)
                && value.chunks(*width).all(|part| part == &value[..*width])
        };
        if let Some(width) =
            [1, 2, 4].into_iter().find(repeats).filter(|&width| to.is_aligned_to(width))
        {
            let mut pattern = [0; 4];
            pattern[..width].copy_from_slice(&value[..width]);
            // SAFETY: the span is this device's, and a whole number of aligned patterns.
            return unsafe {
                self.submit(&Operation::Fill { pattern, width }, &[Use::writing(to)], Fencing::None)
            };
        }
        let write = |_: DeviceViewMut<'_, u8>| self.fill_by_doubling(to, value);
        self.overwrite(DeviceViewMut::new(to), write)
    }

    fn fill_by_doubling(&self, to: Span<'_>, value: &[u8]) -> Result<()> {
        let seed = value.repeat(to.bytes.min(FILL_SEED_BYTES).div_ceil(value.len()));
        let seed = self.device().copy_to_pinned(&seed)?;
        self.copy_span(seed.span(), to.part(0..seed.len()), Fencing::None)?;
        let mut done = seed.len();
        while done < to.bytes {
            let step = done.min(to.bytes - done);
            self.copy_span(to.part(0..step), to.part(done..done + step), Fencing::None)?;
            done += step;
        }
        Ok(())
    }

    /// Copies between any two ranges of device or pinned memory.
    ///
    /// If both belong to this stream's device, or it and they are all CUDA's, it returns at once.
    /// Otherwise the data goes through the host, and the call waits for the source.
    ///
    /// # Errors
    /// If the lengths differ, the ranges overlap, or one is under a conflicting host guard.
    pub fn copy<T: Element>(
        &self,
        from: impl DeviceSlice<Element = T>,
        mut to: impl DeviceSliceMut<Element = T>,
    ) -> Result<()> {
        let (from, to) = (from.as_view().span(), to.as_view_mut().into_span());
        check_lengths("copy", from.len::<T>(), to.len::<T>())?;
        if from.overlaps(&to) {
            bail!(InvalidInput, "copy: the source and the destination overlap");
        }
        match (from.other_device(self.state()), to.other_device(self.state())) {
            (None, None) => self.copy_span(from, to, Fencing::None),
            _ if peer::can_copy(self, from, to) => peer::copy(self, from, to),
            _ => self.relay(from, to),
        }
    }

    /// Copies between disjoint spans of this device that have the same size.
    #[inline]
    pub(super) fn copy_span(&self, from: Span<'_>, to: Span<'_>, fencing: Fencing) -> Result<()> {
        debug_assert!(from.bytes == to.bytes && !from.overlaps(&to));
        // SAFETY: a copy touches just its two spans.
        unsafe { self.submit(&Operation::Copy, &[Use::reading(from), Use::writing(to)], fencing) }
    }

    fn relay(&self, from: Span<'_>, to: Span<'_>) -> Result<()> {
        self.live("copy between devices")?;
        let stream_for = |span: Span<'_>| match span.other_device(self.state()) {
            Some(owner) => Device::from_state(owner).new_stream(),
            None => Ok(self.clone()),
        };
        let (source, destination) = (stream_for(from)?, stream_for(to)?);
        let (mut piece, whole) = (Vec::new(), to);
        let piece_bytes = from.bytes.min(RELAY_BYTES);
        (piece.try_reserve_exact(piece_bytes)).map_err(|_| {
            error!(OutOfMemory, "the host has no {piece_bytes} bytes to relay a copy through")
        })?;
        for (from, to) in from.chunks::<u8>(RELAY_BYTES)?.zip(to.chunks::<u8>(RELAY_BYTES)?) {
            if let Err(error) = source.download_to_vec::<u8>(from, &mut piece) {
                if matches!(error.kind(), ErrorKind::TaskFailed | ErrorKind::Communication) {
                    destination.spoil(whole, error.clone());
                }
                return Err(error);
            }
            destination.upload_span(&piece, to)?;
        }
        // Waiting for this stream must mean waiting for the copy.
        if to.other_device(self.state()).is_some() { destination.synchronize() } else { Ok(()) }
    }

    /// Marks memory as failed with an error that the caller is about to get. If that cannot be
    /// done, the caller still knows.
    fn spoil(&self, span: Span<'_>, error: Error) {
        let (Ok(live), ledger) = (self.live("copy"), &self.state().health.ledger) else { return };
        let verdict = ledger.returned_verdict(error);
        let _ = live.submit_failing(span, &verdict);
    }
}
