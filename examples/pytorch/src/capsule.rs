//! Tensors in and out of Python's capsules. A consumer renames the capsule that it takes, and a
//! capsule that keeps its name deletes its tensor.

use std::ffi::CStr;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use warpline::dlpack::{Abi, Tensor};

use crate::raise;

/// Each struct's capsule name, before and after it is taken.
const NAMES: [(Abi, &CStr, &CStr); 2] = [
    (Abi::Versioned, c"dltensor_versioned", c"used_dltensor_versioned"),
    (Abi::Legacy, c"dltensor", c"used_dltensor"),
];

/// `None` unless it is a DLPack capsule that nobody has taken.
///
/// # Safety
/// The object is alive or being destroyed, and this thread is attached to Python.
unsafe fn claim(capsule: *mut ffi::PyObject) -> Option<warpline::Result<Tensor>> {
    // SAFETY: the caller's promise. The name vouches for the struct, and the new one hands it over.
    unsafe {
        let is_named = |name: &CStr| ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0;
        let (abi, name, used) = NAMES.into_iter().find(|(_, name, _)| is_named(name))?;
        let raw = ffi::PyCapsule_GetPointer(capsule, name.as_ptr());
        ffi::PyCapsule_SetName(capsule, used.as_ptr());
        Some(Tensor::from_raw(raw, abi))
    }
}

pub fn take(capsule: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    // SAFETY: a `Bound` is alive, on an attached thread.
    let tensor = unsafe { claim(capsule.as_ptr()) };
    tensor.ok_or_else(|| PyTypeError::new_err("not an unused DLPack capsule"))?.map_err(raise)
}

pub fn wrap<'py>(py: Python<'py>, tensor: &Tensor, abi: Abi) -> PyResult<Bound<'py, PyAny>> {
    unsafe extern "C" fn destroy(capsule: *mut ffi::PyObject) {
        // SAFETY: Python calls this on an attached thread.
        drop(unsafe { claim(capsule) });
    }
    let (_, name, _) = NAMES[usize::from(abi == Abi::Legacy)];
    let raw = tensor.to_raw(abi).map_err(raise)?;
    // SAFETY: the name is static. The struct goes to the capsule, or is taken back.
    unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(raw, name.as_ptr(), Some(destroy)))
            .inspect_err(|_| drop(Tensor::from_raw(raw, abi)))
    }
}
