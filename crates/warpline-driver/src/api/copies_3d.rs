//! Copies along two and three axes.

use super::copies::{Direction, submit};
use super::memory::{Extent, PitchedPointer};
use super::pointers::On;
use super::{Handle, In, calls};
use crate::code::{Code, Result, require};
use crate::machine::array::Array;
use crate::machine::transfer::{Claim, End, Transfer};

/// The fields that name the memory at one end of the driver's copies.
#[derive(Clone, Copy)]
#[repr(C)]
struct Memory {
    kind: u32,
    host: usize,
    device: usize,
    array: Handle<Array>,
}

impl Memory {
    fn end(self, at: [usize; 3], pitch: usize, rows: usize) -> Result<End> {
        let (address, claim) = match self.kind {
            1 => (self.host, Claim::Host),
            2 => (self.device, Claim::Device),
            3 => return Ok(End::Array(self.array.get()?, at)),
            4 => (self.device, Claim::Either),
            _ => return Err(Code::INVALID_VALUE),
        };
        Ok(End::Pointer { address, claim, pitch, rows, at })
    }
}

/// `CUDA_MEMCPY2D`. Each end has its position, its memory and its pitch.
#[derive(Clone, Copy)]
#[repr(C)]
struct Driver2d([End2d; 2], usize, usize);

#[derive(Clone, Copy)]
#[repr(C)]
struct End2d(usize, usize, Memory, usize);

impl Driver2d {
    fn transfer(self) -> Result<Transfer> {
        let [from, to] = self.0.map(|End2d(x, y, memory, pitch)| memory.end([x, y, 0], pitch, 0));
        Transfer::copy(to?, from?, [self.1, self.2, 1])
    }
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Driver3d([End3d; 2], [usize; 3]);

#[derive(Clone, Copy)]
#[repr(C)]
struct End3d {
    at: [usize; 3],
    level: usize,
    memory: Memory,
    context: usize,
    pitch: usize,
    rows: usize,
}

impl Driver3d {
    pub fn transfer(self) -> Result<Transfer> {
        let [from, to] = self.0.map(|it| it.memory.end(it.at, it.pitch, it.rows));
        Transfer::copy(to?, from?, self.1)
    }
}

/// One end of the runtime's copies. In an array, positions count texels.
#[derive(Clone, Copy)]
#[repr(C)]
struct Place {
    array: Handle<Array>,
    at: Extent,
    pointer: PitchedPointer,
}

/// `cudaMemcpy3DParms`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Runtime3d {
    from: Place,
    to: Place,
    extent: Extent,
    way: Direction,
}

/// `cudaMemcpy3DPeerParms`. A device follows each end.
#[derive(Clone, Copy)]
#[repr(C)]
struct Peer3d(Place, i32, Place, i32, Extent);

impl Runtime3d {
    pub fn transfer(self) -> Result<Transfer> {
        let (mut extent, mut ends) = (self.extent.0, Vec::new());
        for (index, Place { array, at: Extent(mut at), pointer }) in
            [self.to, self.from].into_iter().enumerate()
        {
            require((array.0 == 0) != (pointer.address == 0))?;
            ends.push(if array.0 == 0 {
                let (PitchedPointer { address, pitch, rows, .. }, claim) =
                    (pointer, self.way.claims()?[index]);
                End::Pointer { address, claim, pitch, rows, at }
            } else {
                let array = self.way.opposite(index).and(array.get())?;
                let texel = array.descriptor.format.bytes()?;
                (extent[0], at[0]) =
                    (self.extent.0[0].saturating_mul(texel), at[0].saturating_mul(texel));
                End::Array(array, at)
            });
        }
        Transfer::copy(ends[0].clone(), ends[1].clone(), extent)
    }
}

impl Peer3d {
    fn transfer(self) -> Result<Transfer> {
        Runtime3d { from: self.0, to: self.2, extent: self.4, way: Direction::ANY }.transfer()
    }
}

fn rows(
    to: [usize; 2],
    from: [usize; 2],
    [width, height]: [usize; 2],
    way: Direction,
) -> Result<Transfer> {
    let [at, away] = way.claims()?;
    Transfer::copy(
        End::pitched(to[0], at, to[1]),
        End::pitched(from[0], away, from[1]),
        [width, height, 1],
    )
}

/// Between an array at `[x, y]` and a pointer with a pitch. The array is the destination if `own` is 0.
fn with_array(
    (array, [x, y], own): (Handle<Array>, [usize; 2], usize),
    [address, pitch]: [usize; 2],
    [width, height]: [usize; 2],
    way: Direction,
) -> Result<Transfer> {
    let mut ends =
        [End::Array(array.get()?, [x, y, 0]), End::pitched(address, way.opposite(own)?, pitch)];
    ends.rotate_left(own);
    let [to, from] = ends;
    Transfer::copy(to, from, [width, height, 1])
}

calls!(
    #[also(cuMemcpy2DUnaligned_v2)]
    fn cuMemcpy2D_v2(copy: In<Driver2d>) {
        submit(|| copy.get()?.transfer(), None)
    }
    fn cuMemcpy2DAsync_v2(copy: In<Driver2d>, stream: On) {
        submit(|| copy.get()?.transfer(), Some(stream))
    }
    #[also(cuMemcpy3DPeer)]
    fn cuMemcpy3D_v2(copy: In<Driver3d>) {
        submit(|| copy.get()?.transfer(), None)
    }
    #[also(cuMemcpy3DPeerAsync)]
    fn cuMemcpy3DAsync_v2(copy: In<Driver3d>, stream: On) {
        submit(|| copy.get()?.transfer(), Some(stream))
    }
    fn cudaMemcpy3D(copy: In<Runtime3d>) {
        submit(|| copy.get()?.transfer(), None)
    }
    fn cudaMemcpy3DAsync(copy: In<Runtime3d>, stream: On) {
        submit(|| copy.get()?.transfer(), Some(stream))
    }
    fn cudaMemcpy3DPeer(copy: In<Peer3d>) {
        submit(|| copy.get()?.transfer(), None)
    }
    fn cudaMemcpy3DPeerAsync(copy: In<Peer3d>, stream: On) {
        submit(|| copy.get()?.transfer(), Some(stream))
    }
    fn cudaMemcpy2D(
        to: usize,
        to_pitch: usize,
        from: usize,
        pitch: usize,
        width: usize,
        height: usize,
        way: Direction,
    ) {
        submit(|| rows([to, to_pitch], [from, pitch], [width, height], way), None)
    }
    fn cudaMemcpy2DAsync(
        to: usize,
        to_pitch: usize,
        from: usize,
        pitch: usize,
        width: usize,
        height: usize,
        way: Direction,
        stream: On,
    ) {
        submit(|| rows([to, to_pitch], [from, pitch], [width, height], way), Some(stream))
    }
    fn cudaMemcpy2DToArray(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: usize,
        pitch: usize,
        width: usize,
        height: usize,
        way: Direction,
    ) {
        submit(|| with_array((to, [x, y], 0), [from, pitch], [width, height], way), None)
    }
    fn cudaMemcpy2DToArrayAsync(
        to: Handle<Array>,
        x: usize,
        y: usize,
        from: usize,
        pitch: usize,
        width: usize,
        height: usize,
        way: Direction,
        stream: On,
    ) {
        submit(|| with_array((to, [x, y], 0), [from, pitch], [width, height], way), Some(stream))
    }
    fn cudaMemcpy2DFromArray(
        to: usize,
        pitch: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        way: Direction,
    ) {
        submit(|| with_array((from, [x, y], 1), [to, pitch], [width, height], way), None)
    }
    fn cudaMemcpy2DFromArrayAsync(
        to: usize,
        pitch: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        way: Direction,
        stream: On,
    ) {
        submit(|| with_array((from, [x, y], 1), [to, pitch], [width, height], way), Some(stream))
    }
    fn cudaMemcpy2DArrayToArray(
        to: Handle<Array>,
        to_x: usize,
        to_y: usize,
        from: Handle<Array>,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        way: Direction,
    ) {
        way.opposite(0).and(way.opposite(1))?;
        let (to, from) =
            (End::Array(to.get()?, [to_x, to_y, 0]), End::Array(from.get()?, [x, y, 0]));
        submit(|| Transfer::copy(to, from, [width, height, 1]), None)
    }
);
