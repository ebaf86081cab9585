//! The pointers and handles that a program passes.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::sync::Arc;

use crate::code::{Code, Result, require};
use crate::machine::handles::Object;
use crate::machine::stream::Stream;

/// A pointer to read through.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

/// A pointer to write through.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// A C string.
pub type Text = In<c_char>;

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    /// To hand values to the program.
    pub fn of(values: &[T]) -> Self {
        Self(values.as_ptr())
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// As the type that the headers give it in this case.
    pub fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn get(self) -> Result<T> {
        self.at(0)
    }

    pub fn at(self, index: usize) -> Result<T> {
        // SAFETY: the program's promise.
        require(!self.is_null()).map(|()| unsafe { self.0.add(index).read_unaligned() })
    }

    pub fn list(self, count: usize) -> Result<Vec<T>> {
        (0..count).map(|index| self.at(index)).collect()
    }
}

impl In<u8> {
    pub fn bytes<'p>(self, count: usize) -> Result<&'p [u8]> {
        require(!self.is_null() && count <= isize::MAX as usize)?;
        // SAFETY: the program's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

// SAFETY: it is only an address, and the program's promise holds on every thread.
unsafe impl<T> Send for In<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for In<T> {}

impl Text {
    pub fn c_str<'p>(self) -> Result<&'p CStr> {
        // SAFETY: the program's promise.
        require(!self.is_null()).map(|()| unsafe { CStr::from_ptr(self.0) })
    }

    pub fn text<'p>(self) -> Result<Cow<'p, str>> {
        self.c_str().map(CStr::to_string_lossy)
    }
}

impl<T: Copy> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    pub fn to_in(self) -> In<T> {
        In(self.0)
    }

    /// The field that is so many bytes on.
    pub fn after(self, bytes: usize) -> Self {
        Self(self.0.wrapping_byte_add(bytes))
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// As the type that the headers give it in this case.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }

    pub fn get(self) -> Result<T> {
        In(self.0).get()
    }

    pub fn at(self, index: usize) -> Result<T> {
        In(self.0).at(index)
    }

    pub fn set(self, value: T) -> Result {
        self.set_at(0, value)
    }

    pub fn set_at(self, index: usize, value: T) -> Result {
        // SAFETY: the program's promise.
        require(!self.is_null()).map(|()| unsafe { self.0.add(index).write_unaligned(value) })
    }

    /// Sets it to what is made only if it is not null.
    pub fn make(self, make: impl FnOnce() -> Result<T>) -> Result {
        require(!self.is_null()).and_then(|()| self.set(make()?))
    }

    /// Sets it, unless the program has no use for the value.
    pub fn offer(self, value: T) {
        let _ = self.set(value);
    }

    pub fn set_all(self, values: impl IntoIterator<Item = T>) -> Result {
        (0..).zip(values).try_for_each(|(index, value)| self.set_at(index, value))
    }
}

impl Out<u8> {
    /// Writes a C string into so many bytes, and gives the length that fitted.
    pub fn set_text(self, room: usize, text: &str) -> Result<usize> {
        let length = text.len().min(room.checked_sub(1).ok_or(Code::INVALID_VALUE)?);
        self.set_all(text.bytes().take(length).chain([0])).map(|()| length)
    }
}

#[repr(transparent)]
pub struct Handle<T>(pub usize, PhantomData<T>);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T: Object> Handle<T> {
    pub fn get(self) -> Result<Arc<T>> {
        T::handles().get(self.0)
    }

    pub fn remove(self) -> Result<Arc<T>> {
        T::handles().remove(self.0)
    }
}

/// A stream's handle, which may stand for a default one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct On(pub usize);

impl On {
    pub const DEFAULT: Self = Self(0);

    pub fn get(self) -> Result<Arc<Stream>> {
        Stream::named(self.0)
    }
}
