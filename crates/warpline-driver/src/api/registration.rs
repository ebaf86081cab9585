//! The calls by which nvcc's code tells the runtime of a program's kernels and variables. NVIDIA's
//! `crt/host_runtime.h` declares them.

use super::entry::{self, others};
use super::modules::image_at;
use super::{Handle, In, Text};
use crate::call::Call;
use crate::machine::handles::Object;
use crate::machine::module::Library;
use crate::report;

/// The program passes this back, and may read through it.
type Registered = In<Handle<Library>>;

extern "C" fn register(wrapper: In<u8>) -> *const usize {
    let read = move || {
        let file = report::file_at(wrapper.address()).unwrap_or_default();
        image_at(&file.file_name().unwrap_or_default().to_string_lossy(), wrapper)
    };
    Box::leak(Box::new(Library::handles().add(Library::new(Box::new(read)))))
}

extern "C" fn end_registration(_: Registered) {}

/// Its modules stay, as this is mostly called at exit, where other destructors may yet need their memory.
extern "C" fn unregister(library: Registered) {
    if let Ok(library) = library.get().and_then(Handle::remove) {
        library.forget_symbols();
    }
}

extern "C" fn register_symbol(library: Registered, address: usize, _: Text, name: Text) {
    if let (Ok(library), Ok(name)) = (library.get().and_then(Handle::get), name.text()) {
        library.name(address, name.into_owned());
    }
}

extern "C" fn register_managed(library: Registered, pointer: usize, _: Text, name: Text) {
    if let (Ok(library), Ok(name)) = (library.get().and_then(Handle::get), name.text()) {
        library.managed.lock().push((name.into_owned(), pointer));
    }
}

/// The program calls this before it first uses a managed variable.
extern "C" fn load_managed(library: Registered) -> bool {
    let load = &mut || library.get()?.get()?.managed_variables().map(drop);
    entry::enter(Call { symbol: "__cudaInitModule", is_per_thread: false }, load) == 0
}

others!(
    __cudaRegisterFatBinary => register,
    __cudaRegisterFatBinaryEnd => end_registration,
    __cudaUnregisterFatBinary => unregister,
    __cudaRegisterFunction => register_symbol,
    __cudaRegisterVar => register_symbol,
    __cudaRegisterManagedVar => register_managed,
    __cudaInitModule => load_managed,
);
