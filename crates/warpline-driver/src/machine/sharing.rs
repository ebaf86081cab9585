//! Memory and events that several processes use. Each is a file in memory, which the others open through
//! its owner's descriptor.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use warpline_cpu::check::unwritten;
use warpline_cpu::host::page_bytes;

use super::addresses::Pages;
use super::context::Context;
use super::memory::{self, Kind};
use super::schedule;
use crate::code::{Code, Result, require};

const MAGIC: u64 = u64::from_le_bytes(*b"warpline");

/// The 64 bytes that one process hands to another.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Ticket {
    magic: u64,
    process: u64,
    descriptor: u64,
    /// Tells the file from a later one with its descriptor.
    inode: u64,
    bytes: u64,
    unused: [u64; 3],
}

pub fn new_file(bytes: usize) -> Result<File> {
    // SAFETY: the name is a C string, and a new descriptor has no other owner.
    let file = unsafe {
        let descriptor = libc::memfd_create(c"warpline".as_ptr(), libc::MFD_CLOEXEC);
        Code::OUT_OF_MEMORY.unless(descriptor >= 0)?;
        File::from_raw_fd(descriptor)
    };
    file.set_len(bytes as u64).map_err(|_| Code::OUT_OF_MEMORY)?;
    Ok(file)
}

impl Ticket {
    pub fn new(file: &File, bytes: usize) -> Result<Self> {
        let inode = file.metadata().map_err(|_| Code::OPERATING_SYSTEM)?.ino();
        let (process, descriptor) = (std::process::id().into(), file.as_raw_fd() as u64);
        Ok(Self { magic: MAGIC, process, descriptor, inode, bytes: bytes as u64, unused: [0; 3] })
    }

    pub fn open(self) -> Result<File> {
        require(self.magic == MAGIC)?;
        Code::INVALID_CONTEXT.unless(self.process != u64::from(std::process::id()))?;
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let is_it = std::fs::metadata(&path)
            .is_ok_and(|it| it.ino() == self.inode && it.len() >= self.bytes);
        Code::INVALID_HANDLE.unless(is_it)?;
        File::options().read(true).write(true).open(path).map_err(|_| Code::INVALID_HANDLE)
    }
}

/// One page that is a file.
pub fn map_page(file: &File) -> Result<Pages> {
    let pages = Pages::new(1)?;
    pages.replace(0..page_bytes(), Some(file.as_fd())).map(|()| pages)
}

pub fn export(address: usize) -> Result<Ticket> {
    let block = memory::find(address).filter(|block| matches!(block.kind, Kind::Device));
    let block = block.ok_or(Code::INVALID_VALUE)?;
    let pages = block.pages.as_ref().ok_or(Code::INVALID_VALUE)?;
    // What is written while the pages move would be lost.
    schedule::settle();
    let mut state = block.state.lock();
    if state.file.is_none() {
        let file = new_file(pages.0.len())?;
        // SAFETY: the block keeps its pages, and no work is running.
        let contents = unsafe { std::slice::from_raw_parts(block.host as *const u8, block.bytes) };
        file.write_all_at(contents, (block.host - pages.0.start) as u64)
            .map_err(|_| Code::OUT_OF_MEMORY)?;
        pages.replace(0..pages.0.len(), Some(file.as_fd()))?;
        unwritten::exempt(block.on_host());
        state.file = Some(file);
    }
    Ticket::new(state.file.as_ref().ok_or(Code::INVALID_VALUE)?, block.bytes)
}

pub fn import(ticket: Ticket) -> Result<usize> {
    let (context, file) = (Context::current()?, ticket.open()?);
    let is_it = |block: &memory::Block| {
        block.context.serial == context.serial && block.state.lock().opened.0 == ticket.inode
    };
    let block = match memory::all(is_it).pop() {
        Some(block) => block,
        None => {
            let block = memory::allocate(&context, Kind::Imported, ticket.bytes as usize, 0)?;
            let mapped =
                block.pages.iter().try_for_each(|it| it.replace(0..it.0.len(), Some(file.as_fd())));
            mapped.inspect_err(|_| block.remove()).map(|()| block)?
        }
    };
    let opened = &mut block.state.lock().opened;
    *opened = (ticket.inode, opened.1 + 1);
    Ok(block.address)
}

pub fn close(address: usize) -> Result {
    if let Some(block) = memory::find(address)
        && let (_, count @ 2..) = &mut block.state.lock().opened
    {
        *count -= 1;
        return Ok(());
    }
    memory::free(address, |kind| matches!(kind, Kind::Imported))
}
