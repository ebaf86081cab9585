//! Launches, in each of their spellings.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use warpline_cpu::launch::Shape;

use super::pointers::On;
use super::{In, Out, calls, errors};
use crate::call;
use crate::code::{Code, Refusal, Result, require};
use crate::machine::kernel::Kernel;
use crate::machine::launch::{self, Launch};
use crate::machine::process;

/// `dim3`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Size(pub [u32; 3]);

/// A pointer to each argument.
pub type Arguments = In<In<u8>>;

/// `CUlaunchAttribute`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// `CUlaunchConfig` and `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    blocks: Size,
    threads: Size,
    /// The driver's has 32 bits, and padding after them.
    shared_bytes: usize,
    stream: On,
    attributes: In<Attribute>,
    count: u32,
}

pub fn shape(blocks: Size, threads: Size, shared_bytes: usize) -> Shape {
    Shape { blocks: blocks.0, threads: threads.0, shared_bytes, cooperative: false, cluster: None }
}

/// Takes one of `CUlaunchAttributeID`. Most are only hints.
pub fn apply(shape: &mut Shape, id: u32, value: [u32; 16]) -> Result {
    match id {
        2 => shape.cooperative = value[0] != 0,
        4 => shape.cluster = Some([value[0], value[1], value[2]]),
        7 | 12 | 13 => {
            return Err(process::lacks("launches that record an event or are updated by a kernel"));
        }
        _ => require(id <= 16)?,
    }
    Ok(())
}

impl Config {
    pub fn shape(self) -> Result<Shape> {
        let bytes =
            if call::is_runtime() { self.shared_bytes } else { self.shared_bytes as u32 as usize };
        let mut shape = shape(self.blocks, self.threads, bytes);
        let attributes = self.attributes.list(self.count as usize)?;
        attributes.iter().try_for_each(|it| apply(&mut shape, it.id, it.value)).map(|()| shape)
    }
}

/// The bytes of all parameters. `extra` lists a buffer and its size, each after a key, up to a null.
fn parameters(kernel: &Kernel, arguments: Arguments, extra: Arguments) -> Result<Vec<u8>> {
    let places: Vec<_> = kernel.function()?.parameters().collect();
    let mut bytes = vec![0; places.last().map_or(0, |place| place.end)];
    if extra.is_null() {
        for (index, place) in places.into_iter().enumerate() {
            bytes[place.clone()].copy_from_slice(arguments.at(index)?.bytes(place.len())?);
        }
        return Ok(bytes);
    }
    let keys =
        (0..).step_by(2).map_while(|at| Some((at, extra.at(at).ok().filter(|it| !it.is_null())?)));
    let value = |key| {
        extra.at(keys.clone().find(|it| it.1.address() == key).ok_or(Code::INVALID_VALUE)?.0 + 1)
    };
    require(arguments.is_null() && value(2)?.cast::<usize>().get()? >= bytes.len())?;
    value(1)?.bytes(bytes.len()).map(<[u8]>::to_vec)
}

pub fn prepare(
    handle: usize,
    shape: Shape,
    arguments: Arguments,
    extra: Arguments,
) -> Result<Launch, Refusal> {
    let kernel = Kernel::named(handle)?;
    let (shape, parameters) =
        (launch::check(&kernel, shape)?, parameters(&kernel, arguments, extra)?);
    Ok(Launch { kernel, handle, shape, parameters })
}

thread_local! {
    /// Those in `<<<>>>`. A launch's arguments may launch too. As with the contexts, it is never dropped.
    static PUSHED: ManuallyDrop<RefCell<Vec<(Shape, On)>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// Whether the next launch is one of those.
    static IS_POPPED: Cell<bool> = const { Cell::new(false) };
}

fn launch(
    handle: usize,
    shape: Shape,
    stream: On,
    arguments: Arguments,
    extra: Arguments,
) -> Result {
    let (is_popped, stream) = (IS_POPPED.take(), stream.get()?);
    prepare(handle, shape, arguments, extra).and_then(|launch| launch.submit(&stream)).map_err(
        |refusal| {
            if is_popped && let Ok(kernel) = Kernel::named(handle) {
                errors::note_unread(&kernel.name, &refusal);
            }
            refusal.0
        },
    )
}

calls!(
    fn __cudaPushCallConfiguration(blocks: Size, threads: Size, shared_bytes: usize, stream: On) {
        PUSHED.with(|pushed| {
            pushed.borrow_mut().push((shape(blocks, threads, shared_bytes), stream))
        });
        Ok(())
    }
    fn __cudaPopCallConfiguration(
        blocks: Out<[u32; 3]>,
        threads: Out<[u32; 3]>,
        shared_bytes: Out<usize>,
        stream: Out<On>,
    ) {
        let (shape, on) =
            PUSHED.with(|it| it.borrow_mut().pop()).ok_or(Code::MISSING_CONFIGURATION)?;
        IS_POPPED.set(true);
        blocks.set(shape.blocks).and(threads.set(shape.threads))?;
        shared_bytes.set(shape.shared_bytes).and(stream.set(on))
    }
    #[also(__cudaLaunchKernel)]
    fn cudaLaunchKernel(
        kernel: usize,
        blocks: Size,
        threads: Size,
        arguments: Arguments,
        shared_bytes: usize,
        stream: On,
    ) {
        launch(kernel, shape(blocks, threads, shared_bytes), stream, arguments, In::NULL)
    }
    fn cudaLaunchCooperativeKernel(
        kernel: usize,
        blocks: Size,
        threads: Size,
        arguments: Arguments,
        shared_bytes: usize,
        stream: On,
    ) {
        let shape = Shape { cooperative: true, ..shape(blocks, threads, shared_bytes) };
        launch(kernel, shape, stream, arguments, In::NULL)
    }
    fn cudaLaunchKernelExC(config: In<Config>, kernel: usize, arguments: Arguments) {
        launch(kernel, config.get()?.shape()?, config.get()?.stream, arguments, In::NULL)
    }
    fn cuLaunchKernelEx(config: In<Config>, kernel: usize, arguments: Arguments, extra: Arguments) {
        launch(kernel, config.get()?.shape()?, config.get()?.stream, arguments, extra)
    }
    fn cuLaunchKernel(
        kernel: usize,
        x: u32,
        y: u32,
        z: u32,
        width: u32,
        height: u32,
        depth: u32,
        shared_bytes: u32,
        stream: On,
        arguments: Arguments,
        extra: Arguments,
    ) {
        let shape = shape(Size([x, y, z]), Size([width, height, depth]), shared_bytes as usize);
        launch(kernel, shape, stream, arguments, extra)
    }
    fn cuLaunchCooperativeKernel(
        kernel: usize,
        x: u32,
        y: u32,
        z: u32,
        width: u32,
        height: u32,
        depth: u32,
        shared_bytes: u32,
        stream: On,
        arguments: Arguments,
    ) {
        let shape = shape(Size([x, y, z]), Size([width, height, depth]), shared_bytes as usize);
        launch(kernel, Shape { cooperative: true, ..shape }, stream, arguments, In::NULL)
    }
);
