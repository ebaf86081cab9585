//! Setting memory to a value.

use super::calls;
use super::copies::submit;
use super::memory::{Extent, PitchedPointer};
use super::pointers::On;
use crate::code::{Result, require};
use crate::machine::transfer::{Claim, End, Transfer};

/// `CUDA_MEMSET_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fill {
    address: usize,
    pitch: usize,
    value: u32,
    element_bytes: u32,
    width: usize,
    height: usize,
}

impl Fill {
    pub fn transfer(self) -> Result<Transfer> {
        require([1, 2, 4].contains(&self.element_bytes))?;
        let value = &self.value.to_le_bytes()[..self.element_bytes as usize];
        elements(self.address, self.pitch, value, [self.width, self.height])
    }
}

fn elements(
    address: usize,
    pitch: usize,
    value: &[u8],
    [width, height]: [usize; 2],
) -> Result<Transfer> {
    let to = End::pitched(address, Claim::Device, if height == 1 { 0 } else { pitch });
    Transfer::fill(to, value, [width.saturating_mul(value.len()), height, 1])
}

fn fill(
    address: usize,
    pitch: usize,
    value: &[u8],
    size: [usize; 2],
    stream: Option<On>,
) -> Result {
    submit(|| elements(address, pitch, value, size), stream)
}

fn fill_3d(to: PitchedPointer, value: i32, extent: Extent, stream: Option<On>) -> Result {
    let PitchedPointer { address, pitch, rows, .. } = to;
    let to = End::Pointer { address, claim: Claim::Device, pitch, rows, at: [0; 3] };
    submit(|| Transfer::fill(to, &[value as u8], extent.0), stream)
}

calls!(
    fn cudaMemset(to: usize, value: i32, bytes: usize) {
        fill(to, 0, &[value as u8], [bytes, 1], None)
    }
    fn cudaMemsetAsync(to: usize, value: i32, bytes: usize, stream: On) {
        fill(to, 0, &[value as u8], [bytes, 1], Some(stream))
    }
    fn cudaMemset2D(to: usize, pitch: usize, value: i32, width: usize, height: usize) {
        fill(to, pitch, &[value as u8], [width, height], None)
    }
    fn cudaMemset2DAsync(
        to: usize,
        pitch: usize,
        value: i32,
        width: usize,
        height: usize,
        stream: On,
    ) {
        fill(to, pitch, &[value as u8], [width, height], Some(stream))
    }
    fn cudaMemset3D(to: PitchedPointer, value: i32, extent: Extent) {
        fill_3d(to, value, extent, None)
    }
    fn cudaMemset3DAsync(to: PitchedPointer, value: i32, extent: Extent, stream: On) {
        fill_3d(to, value, extent, Some(stream))
    }
    fn cuMemsetD8_v2(to: usize, value: u8, count: usize) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], None)
    }
    fn cuMemsetD8Async(to: usize, value: u8, count: usize, stream: On) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], Some(stream))
    }
    fn cuMemsetD2D8_v2(to: usize, pitch: usize, value: u8, width: usize, height: usize) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], None)
    }
    fn cuMemsetD2D8Async(
        to: usize,
        pitch: usize,
        value: u8,
        width: usize,
        height: usize,
        stream: On,
    ) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], Some(stream))
    }
    fn cuMemsetD16_v2(to: usize, value: u16, count: usize) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], None)
    }
    fn cuMemsetD16Async(to: usize, value: u16, count: usize, stream: On) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], Some(stream))
    }
    fn cuMemsetD2D16_v2(to: usize, pitch: usize, value: u16, width: usize, height: usize) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], None)
    }
    fn cuMemsetD2D16Async(
        to: usize,
        pitch: usize,
        value: u16,
        width: usize,
        height: usize,
        stream: On,
    ) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], Some(stream))
    }
    fn cuMemsetD32_v2(to: usize, value: u32, count: usize) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], None)
    }
    fn cuMemsetD32Async(to: usize, value: u32, count: usize, stream: On) {
        fill(to, 0, &value.to_ne_bytes(), [count, 1], Some(stream))
    }
    fn cuMemsetD2D32_v2(to: usize, pitch: usize, value: u32, width: usize, height: usize) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], None)
    }
    fn cuMemsetD2D32Async(
        to: usize,
        pitch: usize,
        value: u32,
        width: usize,
        height: usize,
        stream: On,
    ) {
        fill(to, pitch, &value.to_ne_bytes(), [width, height], Some(stream))
    }
);
