//! NVTX 3, which has no library to call. A tool names its own in an environment variable. That is
//! given a table of empty slots, and fills those that it implements.
//!
//! The layouts and numbers are those of `nvtx3/nvtxDetail/nvtxTypes.h`.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::fmt::Display;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

const VARIABLE: &str =
    if usize::BITS == 32 { "NVTX_INJECTION32_PATH" } else { "NVTX_INJECTION64_PATH" };

const CALLBACKS_TABLE: u32 = 1;
const VERSION_TABLE: u32 = 3;

/// How many functions each module has, from `CORE` (1) to `SYNC` (6), with an unused number 0.
const MODULE_SIZES: [usize; 6] = [16, 9, 15, 7, 16, 7];
const LARGEST_MODULE: usize = 16;

const MARK_A: usize = 2;
const RANGE_PUSH_A: usize = 9;
const RANGE_POP: usize = 11;

type Slot = AtomicPtr<c_void>;

static SLOTS: [[Slot; LARGEST_MODULE]; MODULE_SIZES.len()] =
    [const { [const { Slot::new(null_mut()) }; LARGEST_MODULE] }; MODULE_SIZES.len()];

/// For each module, the addresses of its slots. The first and the one after the last are null.
static TABLES: [[Option<&Slot>; LARGEST_MODULE + 1]; MODULE_SIZES.len()] = {
    let (mut tables, mut next) = ([[None; LARGEST_MODULE + 1]; MODULE_SIZES.len()], 0);
    while next < MODULE_SIZES.len() * LARGEST_MODULE {
        let (module, function) = (next / LARGEST_MODULE, next % LARGEST_MODULE);
        if function > 0 && function < MODULE_SIZES[module] {
            tables[module][function] = Some(&SLOTS[module][function]);
        }
        next += 1;
    }
    tables
};

#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: unsafe extern "system" fn(c_int, *mut *const c_void, *mut c_uint) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    set_tools_version: extern "system" fn(u32),
}

unsafe extern "system" fn module_table(
    module: c_int,
    table: *mut *const c_void,
    size: *mut c_uint,
) -> c_int {
    let index = (module as usize).wrapping_sub(1);
    let Some(&count) = MODULE_SIZES.get(index) else { return 0 };
    // SAFETY: the tool passes null, or a place for each answer.
    unsafe {
        if !table.is_null() {
            table.write(TABLES[index].as_ptr().cast());
        }
        if !size.is_null() {
            size.write(count as c_uint);
        }
    }
    1
}

extern "system" fn export_table(id: u32) -> *const c_void {
    extern "system" fn set_tools_version(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), module_table };
    static VERSION: VersionInfo =
        VersionInfo { size: size_of::<VersionInfo>(), version: 3, reserved: 0, set_tools_version };
    match id {
        CALLBACKS_TABLE => (&raw const CALLBACKS).cast(),
        VERSION_TABLE => (&raw const VERSION).cast(),
        _ => null(),
    }
}

fn attach() -> Option<()> {
    type Initialize = unsafe extern "system" fn(extern "system" fn(u32) -> *const c_void) -> c_int;
    let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
    // SAFETY: whoever starts the process vouches for the tool, as for a driver. It stays loaded.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(path).ok()?);
        let initialize = library.get::<Initialize>(b"InitializeInjectionNvtx2\0").ok()?;
        (initialize(export_table) != 0).then_some(())
    }
}

/// A function of the core module, if a tool is there and has it.
fn function(number: usize) -> Option<*mut c_void> {
    static ATTACHED: OnceLock<Option<()>> = OnceLock::new();
    crate::process::check().ok()?;
    (*ATTACHED.get_or_init(attach))?;
    Some(SLOTS[0][number].load(Ordering::Relaxed)).filter(|function| !function.is_null())
}

fn c_string(name: &dyn Display) -> CString {
    CString::new(name.to_string().replace('\0', " ")).unwrap_or_default()
}

pub(super) fn mark(name: &dyn Display) {
    type Mark = unsafe extern "system" fn(*const c_char);
    if let Some(mark) = function(MARK_A) {
        // SAFETY: that is the slot's type, and the tool copies the name.
        unsafe { std::mem::transmute::<*mut c_void, Mark>(mark)(c_string(name).as_ptr()) };
    }
}

/// Opens a range on this thread, and says whether a tool saw that.
pub(super) fn push(name: &dyn Display) -> bool {
    type Push = unsafe extern "system" fn(*const c_char) -> c_int;
    let Some(push) = function(RANGE_PUSH_A) else { return false };
    // SAFETY: that is the slot's type, and the tool copies the name.
    unsafe { std::mem::transmute::<*mut c_void, Push>(push)(c_string(name).as_ptr()) };
    true
}

pub(super) fn pop() {
    if let Some(pop) = function(RANGE_POP) {
        // SAFETY: that is the slot's type.
        unsafe { std::mem::transmute::<*mut c_void, unsafe extern "system" fn() -> c_int>(pop)() };
    }
}
