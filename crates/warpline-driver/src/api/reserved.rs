//! The driver's calls for virtual memory.

use std::os::fd::{BorrowedFd, IntoRawFd};

use super::managed::Location;
use super::pools::{Grant, Properties};
use super::{Handle, In, Out, calls};
use crate::code::{Code, require};
use crate::machine::handles::Object;
use crate::machine::memory::{self, Kind};
use crate::machine::reserved::{self, GRANULE, Piece};

const FILE_DESCRIPTOR: u32 = 1;

calls!(
    fn cuMemGetAllocationGranularity(bytes: Out<usize>, properties: In<Properties>, _option: u32) {
        properties.get()?.location.device().and_then(|_| bytes.set(GRANULE))
    }
    fn cuMemAddressReserve(
        made: Out<usize>,
        bytes: usize,
        alignment: usize,
        _hint: usize,
        flags: u64,
    ) {
        require(flags == 0).and_then(|()| made.make(|| reserved::reserve(bytes, alignment)))
    }
    fn cuMemAddressFree(address: usize, bytes: usize) {
        reserved::release(address, bytes)
    }
    fn cuMemCreate(made: Out<usize>, bytes: usize, properties: In<Properties>, flags: u64) {
        require(flags == 0)?;
        made.make(|| {
            Ok(Piece::handles().add(Piece::new(properties.get()?.location.device()?, bytes)?))
        })
    }
    fn cuMemRelease(piece: Handle<Piece>) {
        piece.remove().map(drop)
    }
    fn cuMemMap(address: usize, bytes: usize, offset: usize, piece: Handle<Piece>, flags: u64) {
        require(offset == 0 && flags == 0)
            .and_then(|()| reserved::map(address, bytes, piece.get()?))
    }
    fn cuMemUnmap(address: usize, bytes: usize) {
        reserved::unmap(address, bytes)
    }
    fn cuMemSetAccess(address: usize, bytes: usize, grants: In<Grant>, count: usize) {
        reserved::set_access(address, bytes, &Grant::all(grants, count)?)
    }
    fn cuMemGetAccess(flags: Out<u64>, location: In<Location>, address: usize) {
        let block = memory::find(address).ok_or(Code::INVALID_VALUE)?;
        let Kind::Mapped(access) = block.kind else { return Err(Code::INVALID_VALUE) };
        flags.set(Grant::flags_of(access[location.get()?.device()?]).into())
    }
    fn cuMemGetAllocationPropertiesFromHandle(properties: Out<Properties>, piece: Handle<Piece>) {
        let location = Location { kind: Location::DEVICE, id: piece.get()?.device as i32 };
        properties.cast().set([0u8; 32])?;
        properties.set(Properties { kind: 1, handle_types: FILE_DESCRIPTOR, location })
    }
    fn cuMemExportToShareableHandle(made: Out<i32>, piece: Handle<Piece>, kind: u32, flags: u64) {
        require(kind == FILE_DESCRIPTOR && flags == 0)?;
        made.make(|| {
            Ok(piece.get()?.file.try_clone().map_err(|_| Code::OPERATING_SYSTEM)?.into_raw_fd())
        })
    }
    fn cuMemImportFromShareableHandle(made: Out<usize>, descriptor: usize, kind: u32) {
        require(kind == FILE_DESCRIPTOR && descriptor as i32 >= 0)?;
        // SAFETY: the program keeps its descriptor open during the call.
        let file = unsafe { BorrowedFd::borrow_raw(descriptor as i32) }.try_clone_to_owned();
        made.make(|| {
            Ok(Piece::handles()
                .add(Piece::of_file(file.map_err(|_| Code::OPERATING_SYSTEM)?.into())?))
        })
    }
);
