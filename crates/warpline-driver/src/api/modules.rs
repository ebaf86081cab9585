//! Loading and linking code.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use warpline_compile::{Language, image};
use warpline_sys::sync::Mutex;

use super::{Handle, In, Out, Text, calls};
use crate::code::{Code, Refusal, Result, require};
use crate::machine::context::Context;
use crate::machine::handles::{self, Object, object};
use crate::machine::memory::Block;
use crate::machine::module::{Image, Library, Module, lacks_ptx};
use crate::report;

/// What nvcc puts around a fatbin.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: In<u8>,
    /// In version 2, the fatbins that were linked, up to a null pointer.
    parts: In<In<u8>>,
}

const WRAPPER: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

/// The bytes of an image, which tell their own length. Those of a cubin are not needed.
fn bytes_at<'p>(start: In<u8>) -> Result<&'p [u8]> {
    let head = start.bytes(start.cast().c_str()?.count_bytes().min(4))?;
    match image::format(head) {
        Language::Fatbin => {
            let (header, body) = (start.cast::<u16>().at(3)?, start.cast::<usize>().at(1)?);
            start.bytes(body.saturating_add(header.into()))
        }
        Language::Cubin => Ok(head),
        _ => Ok(start.cast().c_str()?.to_bytes()),
    }
}

/// The image at an address.
pub fn image_at(name: &str, start: In<u8>) -> Result<Image, Refusal> {
    let wrapper =
        bytes_at(start)?.starts_with(&WRAPPER).then(|| start.cast::<Wrapper>().get().ok());
    let Some(Wrapper { version, fatbin, parts, .. }) = wrapper.flatten() else {
        return Image::new(name, bytes_at(start)?);
    };
    if version == 1 {
        return Image::new(name, bytes_at(fatbin)?);
    }
    // A device link makes only machine code, but keeps what it was made from.
    let mut images = Vec::new();
    for part in (0..).map_while(|index| parts.at(index).ok().filter(|part| !part.is_null())) {
        images.extend(Image::read(name, bytes_at(part)?)?);
    }
    if images.is_empty() { Err(lacks_ptx(name)) } else { Image::link(&images) }
}

fn image_in(path: Text) -> Result<Image, Refusal> {
    let path = OsStr::from_bytes(path.c_str()?.to_bytes());
    let bytes =
        std::fs::read(path).map_err(|why| Refusal(Code::FILE_NOT_FOUND, why.to_string()))?;
    Image::new(&path.to_string_lossy(), &bytes)
}

/// The options of a load or a link, of which only the logs matter.
#[derive(Clone, Copy, Default)]
struct Logs(Option<(In<u32>, Out<usize>, usize)>);

// SAFETY: the program keeps a link's options as long as the link.
unsafe impl Send for Logs {}
// SAFETY: as above.
unsafe impl Sync for Logs {}

impl Logs {
    const INFO: u32 = 3;
    const ERROR: u32 = 5;

    fn new(count: u32, options: In<u32>, values: Out<usize>) -> Self {
        Self(Some((options, values, count as usize)))
    }

    /// The option after each log's is its size.
    fn write(self, log: u32, text: &str) -> Option<()> {
        let (options, values, count) = self.0?;
        let index = |option| (0..count).find(|&index| options.at(index) == Ok(option));
        let (buffer, size) = (values.cast::<Out<u8>>().at(index(log)?).ok()?, index(log + 1)?);
        let length = buffer.set_text(values.at(size).ok()? as u32 as usize, text).ok()?;
        values.set_at(size, length).ok()
    }

    fn take<T>(self, outcome: Result<T, Refusal>) -> Result<T> {
        self.write(Self::INFO, "");
        outcome.map_err(|Refusal(code, why)| {
            // The user is told if the program will not be.
            if self.write(Self::ERROR, &why).is_none() && code == Code::INVALID_PTX {
                report::note(format!("a module does not load: {why}"));
            }
            code
        })
    }
}

const UNNAMED: &str = "a module";

fn load(made: Out<usize>, logs: Logs, image: impl FnOnce() -> Result<Image, Refusal>) -> Result {
    Context::current()?;
    made.make(|| Ok(logs.take(image().and_then(|image| Module::load(&image)))?.handle))
}

fn load_library(made: Out<usize>, logs: Logs, image: Result<Image, Refusal>) -> Result {
    let image = logs.take(image)?;
    made.make(|| Ok(Library::handles().add(Library::new(Box::new(move || Ok(image.clone()))))))
}

fn tell_variable(block: &Block, address: Out<usize>, bytes: Out<usize>) -> Result {
    address.offer(block.address);
    bytes.offer(block.bytes);
    require(!address.is_null() || !bytes.is_null())
}

fn kernel_of(library: &Arc<Library>, name: &str) -> Result<usize> {
    let known = library.symbols.lock().iter().find(|it| it.1 == name).map(|it| *it.0);
    Code::NOT_FOUND.unless(known.is_some() || library.kernels()?.iter().any(|it| it == name))?;
    Ok(known.unwrap_or_else(|| library.name(handles::fresh(), name.to_owned())))
}

#[derive(Default)]
struct Link {
    logs: Logs,
    parts: Mutex<Vec<Image>>,
    linked: Mutex<CString>,
}

object!(Link, "link", INVALID_HANDLE);

impl Link {
    /// Takes a `CUjitInputType`. Objects and archives of the host hold no PTX that can be found.
    fn add(&self, kind: u32, image: impl FnOnce() -> Result<Image, Refusal>) -> Result {
        if kind > 2 {
            return Err(crate::machine::process::lacks("linking objects, archives and NVVM IR"));
        }
        self.logs.take(image()).map(|image| self.parts.lock().push(image))
    }
}

calls!(
    fn cuModuleLoad(made: Out<usize>, path: Text) {
        load(made, Logs::default(), || image_in(path))
    }
    #[also(cuModuleLoadFatBinary)]
    fn cuModuleLoadData(made: Out<usize>, image: In<u8>) {
        load(made, Logs::default(), || image_at(UNNAMED, image))
    }
    fn cuModuleLoadDataEx(
        made: Out<usize>,
        image: In<u8>,
        count: u32,
        options: In<u32>,
        values: Out<usize>,
    ) {
        load(made, Logs::new(count, options, values), || image_at(UNNAMED, image))
    }
    fn cuModuleUnload(module: Handle<Module>) {
        module.get().map(|module| module.unload())
    }
    fn cuModuleGetLoadingMode(mode: Out<u32>) {
        mode.set(2)
    }
    fn cuModuleGetFunction(found: Out<usize>, module: Handle<Module>, name: Text) {
        found.set(module.get()?.kernel(&name.text()?)?)
    }
    fn cuModuleGetFunctionCount(count: Out<u32>, module: Handle<Module>) {
        count.set(module.get()?.symbols().count() as u32)
    }
    fn cuModuleEnumerateFunctions(found: Out<usize>, room: u32, module: Handle<Module>) {
        let module = module.get()?;
        (0..room as usize)
            .zip(module.symbols())
            .try_for_each(|(at, name)| found.set_at(at, module.kernel(name)?))
    }
    fn cuModuleGetGlobal_v2(
        address: Out<usize>,
        bytes: Out<usize>,
        module: Handle<Module>,
        name: Text,
    ) {
        tell_variable(&*module.get()?.variable(&name.text()?)?, address, bytes)
    }
    #[also(cudaLibraryLoadData)]
    fn cuLibraryLoadData(
        made: Out<usize>,
        image: In<u8>,
        options: In<u32>,
        values: Out<usize>,
        count: u32,
    ) {
        load_library(made, Logs::new(count, options, values), image_at("a library", image))
    }
    #[also(cudaLibraryLoadFromFile)]
    fn cuLibraryLoadFromFile(
        made: Out<usize>,
        path: Text,
        options: In<u32>,
        values: Out<usize>,
        count: u32,
    ) {
        load_library(made, Logs::new(count, options, values), image_in(path))
    }
    #[also(cudaLibraryUnload)]
    fn cuLibraryUnload(library: Handle<Library>) {
        library.remove().map(|library| library.unload())
    }
    fn cuLibraryGetModule(found: Out<usize>, library: Handle<Library>) {
        found.set(library.get()?.module()?.handle)
    }
    #[also(cudaLibraryGetKernel)]
    fn cuLibraryGetKernel(found: Out<usize>, library: Handle<Library>, name: Text) {
        found.set(kernel_of(&library.get()?, &name.text()?)?)
    }
    #[also(cudaLibraryGetKernelCount)]
    fn cuLibraryGetKernelCount(count: Out<u32>, library: Handle<Library>) {
        count.set(library.get()?.kernels()?.len() as u32)
    }
    #[also(cudaLibraryEnumerateKernels)]
    fn cuLibraryEnumerateKernels(found: Out<usize>, room: u32, library: Handle<Library>) {
        let library = library.get()?;
        (0..room as usize)
            .zip(library.kernels()?)
            .try_for_each(|(at, name)| found.set_at(at, kernel_of(&library, name)?))
    }
    #[also(cuLibraryGetManaged, cudaLibraryGetGlobal, cudaLibraryGetManaged)]
    fn cuLibraryGetGlobal(
        address: Out<usize>,
        bytes: Out<usize>,
        library: Handle<Library>,
        name: Text,
    ) {
        tell_variable(&*library.get()?.module()?.variable(&name.text()?)?, address, bytes)
    }
    #[also(cuLinkCreate)]
    fn cuLinkCreate_v2(count: u32, options: In<u32>, values: Out<usize>, made: Out<usize>) {
        Context::current()?;
        made.make(|| {
            Ok(Link::handles()
                .add(Link { logs: Logs::new(count, options, values), ..Link::default() }))
        })
    }
    #[also(cuLinkAddData)]
    fn cuLinkAddData_v2(link: Handle<Link>, kind: u32, image: In<u8>, bytes: usize, name: Text) {
        let (bytes, name) = (image.bytes(bytes)?, name.text().unwrap_or(UNNAMED.into()));
        link.get()?.add(kind, || Image::new(&name, bytes))
    }
    #[also(cuLinkAddFile)]
    fn cuLinkAddFile_v2(link: Handle<Link>, kind: u32, path: Text) {
        link.get()?.add(kind, || image_in(path))
    }
    // What a GPU's driver gives is a cubin. This is PTX, which loads in its place.
    fn cuLinkComplete(link: Handle<Link>, image: Out<usize>, bytes: Out<usize>) {
        let link = link.get()?;
        let parts = link.parts.lock().clone();
        let text =
            CString::new(&*link.logs.take(Image::link(&parts).and_then(Image::complete))?.text)
                .unwrap_or_default();
        image.offer(text.as_ptr() as usize);
        bytes.offer(text.count_bytes() + 1);
        *link.linked.lock() = text;
        Ok(())
    }
    fn cuLinkDestroy(link: Handle<Link>) {
        link.remove().map(drop)
    }
);
