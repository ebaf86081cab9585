//! Copies along one axis.

use std::sync::Arc;

use warpline_types::FaultKind;

use super::pointers::On;
use super::{Handle, Out, calls};
use crate::code::{Code, Result};
use crate::machine::array::Array;
use crate::machine::device::checked;
use crate::machine::handles::Object;
use crate::machine::memory::{self, Block};
use crate::machine::module::Symbol;
use crate::machine::transfer::Claim::{self, Device, Either, Host};
use crate::machine::transfer::{End, Transfer};
use crate::report::Fault;

/// `cudaMemcpyKind`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Direction(u32);

impl Direction {
    pub const ANY: Self = Self(4);

    /// Where the destination and the source are said to be.
    pub fn claims(self) -> Result<[Claim; 2]> {
        let all =
            [[Host, Host], [Device, Host], [Host, Device], [Device, Device], [Either, Either]];
        all.get(self.0 as usize).copied().ok_or(Code::INVALID_DIRECTION)
    }

    /// The claim for the pointer of a copy whose other end is surely on a device. That is the
    /// destination if `own` is 0, and the source if it is 1.
    pub fn opposite(self, own: usize) -> Result<Claim> {
        let claims = self.claims()?;
        if claims[own] == Host {
            let what = format!(
                "the {} is on a device, but the direction says otherwise",
                ["destination", "source"][own]
            );
            Fault::of_call(FaultKind::BadCopy, what).report();
            return Err(Code::INVALID_DIRECTION);
        }
        Ok(claims[1 - own])
    }
}

/// Runs a copy or a fill at once, or queues it on a stream.
pub fn submit(transfer: impl FnOnce() -> Result<Transfer>, stream: Option<On>) -> Result {
    let queue = stream.unwrap_or(On::DEFAULT).get()?;
    transfer()?.submit(&queue, stream.is_some())
}

pub fn linear(to: usize, from: usize, bytes: usize, [at, away]: [Claim; 2]) -> Result<Transfer> {
    Transfer::copy(End::linear(to, at), End::linear(from, away), [bytes, 1, 1])
}

/// The variable that the runtime knows by an address in the program.
pub fn variable(symbol: usize) -> Result<Arc<Block>> {
    let Some(symbol) = Symbol::handles().find(symbol) else {
        // A managed variable's address is its own.
        let managed = memory::find(symbol);
        return managed
            .filter(|it| it.address == symbol && it.pages.is_none())
            .ok_or(Code::INVALID_SYMBOL);
    };
    symbol.library.module()?.variable(&symbol.name).map_err(|_| Code::INVALID_SYMBOL)
}

/// Some bytes of a variable. An offset past its end must not lead into the next.
fn within(symbol: usize, offset: usize, bytes: usize) -> Result<usize> {
    let block = variable(symbol)?;
    if bytes > 0 && offset >= block.bytes {
        let what = format!(
            "the offset is {offset}, but {} has {} bytes",
            block.label().name(),
            block.bytes
        );
        Fault::of_call(FaultKind::BadCopy, what).report();
        return Err(Code::INVALID_VALUE);
    }
    Ok(block.address.wrapping_add(offset))
}

pub fn to_symbol(
    symbol: usize,
    from: usize,
    bytes: usize,
    offset: usize,
    way: Direction,
) -> Result<Transfer> {
    linear(within(symbol, offset, bytes)?, from, bytes, [Device, way.opposite(0)?])
}

pub fn from_symbol(
    to: usize,
    symbol: usize,
    bytes: usize,
    offset: usize,
    way: Direction,
) -> Result<Transfer> {
    linear(to, within(symbol, offset, bytes)?, bytes, [way.opposite(1)?, Device])
}

fn in_array(array: Handle<Array>, offset: usize) -> Result<End> {
    Ok(End::Array(array.get()?, [offset, 0, 0]))
}

fn between(to: End, from: End, bytes: usize, stream: Option<On>) -> Result {
    submit(|| Transfer::copy(to, from, [bytes, 1, 1]), stream)
}

calls!(
    fn cudaMemcpy(to: usize, from: usize, bytes: usize, way: Direction) {
        submit(|| linear(to, from, bytes, way.claims()?), None)
    }
    fn cudaMemcpyAsync(to: usize, from: usize, bytes: usize, way: Direction, stream: On) {
        submit(|| linear(to, from, bytes, way.claims()?), Some(stream))
    }
    fn cuMemcpy(to: usize, from: usize, bytes: usize) {
        submit(|| linear(to, from, bytes, [Either; 2]), None)
    }
    fn cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: On) {
        submit(|| linear(to, from, bytes, [Either; 2]), Some(stream))
    }
    fn cuMemcpyHtoD_v2(to: usize, from: usize, bytes: usize) {
        submit(|| linear(to, from, bytes, [Device, Host]), None)
    }
    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: On) {
        submit(|| linear(to, from, bytes, [Device, Host]), Some(stream))
    }
    fn cuMemcpyDtoH_v2(to: usize, from: usize, bytes: usize) {
        submit(|| linear(to, from, bytes, [Host, Device]), None)
    }
    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: On) {
        submit(|| linear(to, from, bytes, [Host, Device]), Some(stream))
    }
    fn cuMemcpyDtoD_v2(to: usize, from: usize, bytes: usize) {
        submit(|| linear(to, from, bytes, [Device; 2]), None)
    }
    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: On) {
        submit(|| linear(to, from, bytes, [Device; 2]), Some(stream))
    }
    fn cuMemcpyPeer(
        to: usize,
        _to_context: usize,
        from: usize,
        _from_context: usize,
        bytes: usize,
    ) {
        submit(|| linear(to, from, bytes, [Device; 2]), None)
    }
    fn cuMemcpyPeerAsync(
        to: usize,
        _to_context: usize,
        from: usize,
        _from_context: usize,
        bytes: usize,
        stream: On,
    ) {
        submit(|| linear(to, from, bytes, [Device; 2]), Some(stream))
    }
    fn cudaMemcpyPeer(to: usize, to_device: i32, from: usize, from_device: i32, bytes: usize) {
        checked(to_device).and(checked(from_device))?;
        submit(|| linear(to, from, bytes, [Device; 2]), None)
    }
    fn cudaMemcpyPeerAsync(
        to: usize,
        to_device: i32,
        from: usize,
        from_device: i32,
        bytes: usize,
        stream: On,
    ) {
        checked(to_device).and(checked(from_device))?;
        submit(|| linear(to, from, bytes, [Device; 2]), Some(stream))
    }
    fn cudaMemcpyToSymbol(symbol: usize, from: usize, bytes: usize, offset: usize, way: Direction) {
        submit(|| to_symbol(symbol, from, bytes, offset, way), None)
    }
    fn cudaMemcpyToSymbolAsync(
        symbol: usize,
        from: usize,
        bytes: usize,
        offset: usize,
        way: Direction,
        stream: On,
    ) {
        submit(|| to_symbol(symbol, from, bytes, offset, way), Some(stream))
    }
    fn cudaMemcpyFromSymbol(to: usize, symbol: usize, bytes: usize, offset: usize, way: Direction) {
        submit(|| from_symbol(to, symbol, bytes, offset, way), None)
    }
    fn cudaMemcpyFromSymbolAsync(
        to: usize,
        symbol: usize,
        bytes: usize,
        offset: usize,
        way: Direction,
        stream: On,
    ) {
        submit(|| from_symbol(to, symbol, bytes, offset, way), Some(stream))
    }
    fn cudaGetSymbolAddress(address: Out<usize>, symbol: usize) {
        address.set(variable(symbol)?.address)
    }
    fn cudaGetSymbolSize(bytes: Out<usize>, symbol: usize) {
        bytes.set(variable(symbol)?.bytes)
    }
    fn cuMemcpyHtoA_v2(to: Handle<Array>, offset: usize, from: usize, bytes: usize) {
        between(in_array(to, offset)?, End::linear(from, Host), bytes, None)
    }
    fn cuMemcpyHtoAAsync_v2(
        to: Handle<Array>,
        offset: usize,
        from: usize,
        bytes: usize,
        stream: On,
    ) {
        between(in_array(to, offset)?, End::linear(from, Host), bytes, Some(stream))
    }
    fn cuMemcpyAtoH_v2(to: usize, from: Handle<Array>, offset: usize, bytes: usize) {
        between(End::linear(to, Host), in_array(from, offset)?, bytes, None)
    }
    fn cuMemcpyAtoHAsync_v2(
        to: usize,
        from: Handle<Array>,
        offset: usize,
        bytes: usize,
        stream: On,
    ) {
        between(End::linear(to, Host), in_array(from, offset)?, bytes, Some(stream))
    }
    fn cuMemcpyDtoA_v2(to: Handle<Array>, offset: usize, from: usize, bytes: usize) {
        between(in_array(to, offset)?, End::linear(from, Device), bytes, None)
    }
    fn cuMemcpyAtoD_v2(to: usize, from: Handle<Array>, offset: usize, bytes: usize) {
        between(End::linear(to, Device), in_array(from, offset)?, bytes, None)
    }
    fn cuMemcpyAtoA_v2(
        to: Handle<Array>,
        to_offset: usize,
        from: Handle<Array>,
        offset: usize,
        bytes: usize,
    ) {
        between(in_array(to, to_offset)?, in_array(from, offset)?, bytes, None)
    }
    // These run on from one row of an array into the next.
    fn cudaMemcpyToArray(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: usize,
        bytes: usize,
        way: Direction,
    ) {
        between(End::Texels(to.get()?, [x, y]), End::linear(from, way.opposite(0)?), bytes, None)
    }
    fn cudaMemcpyToArrayAsync(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: usize,
        bytes: usize,
        way: Direction,
        stream: On,
    ) {
        between(
            End::Texels(to.get()?, [x, y]),
            End::linear(from, way.opposite(0)?),
            bytes,
            Some(stream),
        )
    }
    fn cudaMemcpyFromArray(
        to: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        bytes: usize,
        way: Direction,
    ) {
        between(End::linear(to, way.opposite(1)?), End::Texels(from.get()?, [x, y]), bytes, None)
    }
    fn cudaMemcpyFromArrayAsync(
        to: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        bytes: usize,
        way: Direction,
        stream: On,
    ) {
        between(
            End::linear(to, way.opposite(1)?),
            End::Texels(from.get()?, [x, y]),
            bytes,
            Some(stream),
        )
    }
);
