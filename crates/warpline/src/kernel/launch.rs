//! A kernel, and the way from a grid and arguments to a command.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use warpline_types::{Error, Result, error};

use super::arguments::Slot;
use super::grid::Shape;
use super::module::LoadedKernel;
use super::packed::Packed;
use super::{check, range};
use crate::hal::{Function, Launch, PackedLaunch, RawArgument};
use crate::runtime::Fencing;
use crate::stream::{Operation, Scratch, Use};
use crate::{
    Arguments, Device, Extent, Grid, KernelParameters, Module, ParameterKind, Signature, Stream,
};

/// A kernel of a [`Module`], ready for [`Stream::launch`]. It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    /// Declared first, so that the module is its last owner and drops it in good order.
    pub(super) loaded: Arc<LoadedKernel>,
    pub(super) module: Module,
}

impl Kernel {
    /// Its name and parameters, as its compiler reported them.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.loaded.signature
    }

    /// The module that it belongs to.
    #[inline]
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The most threads in one of its blocks.
    pub fn max_block_threads(&self) -> usize {
        self.loaded.limits.max_block_threads.min(self.module.device().summary().max_block_threads)
    }

    /// The shared memory that it declares with a fixed size, in bytes.
    pub fn static_shared_bytes(&self) -> usize {
        self.loaded.limits.static_shared_bytes
    }

    /// The most blocks of this size, with this much dynamic shared memory, that a
    /// [cooperative](Grid::cooperative) grid may have.
    ///
    /// # Errors
    /// If such a block is past a limit, or the device has no cooperative launches.
    pub fn max_cooperative_blocks(
        &self,
        block_size: impl Extent,
        shared_bytes: usize,
    ) -> Result<usize> {
        let threads = self.checked_block(block_size, shared_bytes)?.iter().product();
        let blocks = || self.loaded.function.max_cooperative_blocks(threads, shared_bytes);
        self.module.device().state.health.call(blocks).map_err(|error| self.named(error))
    }

    /// The most blocks of this size, with this much dynamic shared memory, that a
    /// [cluster](Grid::with_cluster_size) may have. Every GPU with clusters allows 8.
    ///
    /// # Errors
    /// If such a block is past a limit, or the device has no clusters.
    pub fn max_cluster_blocks(
        &self,
        block_size: impl Extent,
        shared_bytes: usize,
    ) -> Result<usize> {
        let threads = self.checked_block(block_size, shared_bytes)?;
        let blocks = || self.loaded.function.max_cluster_blocks(threads, shared_bytes);
        self.module.device().state.health.call(blocks).map_err(|error| self.named(error))
    }

    pub(crate) fn max_active_clusters(&self, shape: &Shape) -> Result<usize> {
        let Some(cluster) = shape.cluster else {
            return Err(self.named(error!(InvalidGrid, "the grid has no clusters")));
        };
        let clusters =
            || self.function().max_active_clusters(cluster, shape.threads, shape.shared_bytes);
        self.module.device().state.health.call(clusters).map_err(|error| self.named(error))
    }

    pub(crate) fn function(&self) -> &dyn Function {
        &*self.loaded.function
    }

    fn checked_block(&self, size: impl Extent, shared_bytes: usize) -> Result<[usize; 3]> {
        let threads =
            Grid::blocks(1, size).threads(self.module.device().summary(), &self.loaded.limits);
        let threads = threads.map_err(|error| self.named(error))?;
        self.check_shared(shared_bytes).map(|()| threads)
    }

    #[cold]
    fn named(&self, error: Error) -> Error {
        error.about(&self.signature().name)
    }

    #[cold]
    fn on_other_device(&self, device: &Device) -> Error {
        let owner = self.module.device();
        self.named(error!(WrongDevice, "the kernel is on {owner}, but the stream is on {device}"))
    }

    #[inline(never)]
    pub(crate) fn shape(&self, grid: &Grid) -> Result<Shape> {
        let shape = grid.resolve(self.module.device().summary(), &self.loaded.limits);
        let shape = shape.map_err(|error| self.named(error))?;
        if let Some(range) = &shape.range {
            let (limits, device) = (self.function().range_limits(), self.module.device().summary());
            range::check(range, shape.threads, limits, device)
                .map_err(|error| self.named(error))?;
        }
        if shape.cluster.is_some() {
            self.check_cluster(&shape)?;
        }
        if shape.cooperative {
            self.check_cooperative(&shape)?;
        }
        Ok(shape)
    }

    fn check_cluster(&self, shape: &Shape) -> Result<()> {
        let (blocks, most) =
            (shape.cluster_blocks(), self.max_cluster_blocks(shape.threads, shape.shared_bytes)?);
        if blocks > most {
            let device = self.module.device();
            let error = error!(
                InvalidGrid,
                "cluster of {blocks} blocks, but {device} allows {most} of this size"
            );
            return Err(self.named(error));
        }
        Ok(())
    }

    fn check_cooperative(&self, shape: &Shape) -> Result<()> {
        let most = match shape.cluster {
            Some(_) => self.max_active_clusters(shape)? * shape.cluster_blocks(),
            None => self.max_cooperative_blocks(shape.threads, shape.shared_bytes)?,
        };
        let blocks = shape.blocks.into_iter().fold(1, usize::saturating_mul);
        if blocks > most {
            let device = self.module.device();
            let error = error!(
                InvalidGrid,
                "cooperative grid of {blocks} blocks, but {device} runs {most} at once"
            );
            return Err(self.named(error));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_shared(&self, dynamic: usize) -> Result<()> {
        let most = self.module.device().summary().max_shared_bytes;
        match dynamic.saturating_add(self.static_shared_bytes()) > most {
            true => Err(self.too_much_shared(dynamic)),
            false => Ok(()),
        }
    }

    #[cold]
    fn too_much_shared(&self, dynamic: usize) -> Error {
        let (fixed, device) = (self.static_shared_bytes(), self.module.device().summary());
        self.named(error!(
            InvalidGrid,
            "{dynamic} bytes of dynamic and {fixed} of static shared memory, but {device} allows {} in all",
            device.max_shared_bytes
        ))
    }

    /// Checks the arguments, and hands the command to `then`.
    pub(crate) fn bind<R>(
        &self,
        shape: &Shape,
        arguments: &mut Arguments<'_>,
        then: impl FnOnce(&Operation<'_>, &[Use<'_>]) -> Result<R>,
    ) -> Result<R> {
        let mut shared_bytes = shape.shared_bytes;
        if self.loaded.has_locals {
            shared_bytes = self.bind_locals(shared_bytes, arguments);
        }
        self.check(&arguments.slots, &arguments.uses)?;
        self.check_shared(shared_bytes)?;
        then(&self.command(shape, arguments), &arguments.uses)
    }

    /// The command for a grid and arguments that have passed their checks.
    fn command<'a>(&'a self, shape: &'a Shape, arguments: &'a Arguments<'_>) -> Operation<'a> {
        Operation::Launch(CheckedLaunch {
            kernel: Cow::Borrowed(self),
            shape: Cow::Borrowed(shape),
            slots: Cow::Borrowed(&arguments.slots),
            values: Cow::Borrowed(&arguments.values),
        })
    }

    fn check(&self, slots: &[Slot], uses: &[Use<'_>]) -> Result<()> {
        check::arguments(self.module.device().state, &self.loaded, slots, uses)
    }

    /// Gives the grid's shared memory to a sole `__local` parameter that was left out, and returns
    /// the size of all of them.
    fn bind_locals(&self, shared_bytes: usize, arguments: &mut Arguments<'_>) -> usize {
        let (parameters, slots) = (&self.signature().parameters, &mut arguments.slots);
        let size = |slot: &Slot| if let Slot::Local { bytes } = slot { Some(*bytes) } else { None };
        let mut locals =
            (0..parameters.len()).filter(|&index| parameters[index].kind == ParameterKind::Local);
        if let (Some(sole), None) = (locals.next(), locals.next())
            && slots.len() + 1 == parameters.len()
            && slots.iter().all(|slot| size(slot).is_none())
        {
            slots.insert(sole, Slot::Local { bytes: shared_bytes });
        }
        slots.iter().filter_map(size).fold(0, usize::saturating_add)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({} on {})", self.signature(), self.module.device().id())
    }
}

/// A launch whose grid and arguments have passed their checks. Its memory is listed beside it.
#[derive(Clone)]
pub(crate) struct CheckedLaunch<'a> {
    pub kernel: Cow<'a, Kernel>,
    pub shape: Cow<'a, Shape>,
    slots: Cow<'a, [Slot]>,
    values: Cow<'a, [u8]>,
}

impl CheckedLaunch<'_> {
    pub fn into_owned(self) -> CheckedLaunch<'static> {
        CheckedLaunch {
            kernel: Cow::Owned(self.kernel.into_owned()),
            shape: Cow::Owned(self.shape.into_owned()),
            slots: Cow::Owned(self.slots.into_owned()),
            values: Cow::Owned(self.values.into_owned()),
        }
    }

    /// Checks other memory in the same places.
    pub fn check(&self, uses: &[Use<'_>]) -> Result<()> {
        self.kernel.check(&self.slots, uses)
    }

    /// Whether a use is a parameter, and not just declared.
    pub fn passes(&self, used: usize) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Memory { index, .. } if *index == used))
    }

    pub fn has_raw_pointers(&self) -> bool {
        self.slots.iter().any(|slot| matches!(slot, Slot::Address { address: 1.., .. }))
    }

    pub fn lower<'s, 'a: 's>(
        &'a self,
        uses: &[Use<'_>],
        scratch: &'s mut Scratch<'a>,
    ) -> Launch<'s> {
        let mut passed = 0;
        let (slots, values) = (&*self.slots, &*self.values);
        scratch.arguments.fill_with(slots.len(), |index| match slots[index] {
            Slot::Value { start, len, .. } => RawArgument::Value(&values[start..][..len]),
            Slot::Memory { index, .. } => {
                passed += 1;
                RawArgument::Memory {
                    region: uses[index].span.region(),
                    writable: uses[index].writes,
                }
            }
            Slot::Address { address, .. } => RawArgument::Address(address),
            Slot::Local { bytes } => RawArgument::Local(bytes),
            Slot::Handle { start, .. } => RawArgument::Value(&values[start..][..8]),
        });
        if passed < uses.len() {
            let extra = uses.iter().enumerate().filter(|(index, _)| !self.passes(*index));
            scratch.extra.extend(extra.map(|(_, used)| (used.span.region(), used.writes)));
        }
        let Shape { blocks, threads, shared_bytes, cooperative, early_start, cluster, ref range } =
            *self.shape;
        let (function, arguments, extra) =
            (&*self.kernel.loaded.function, &scratch.arguments, &scratch.extra);
        Launch {
            function,
            blocks,
            threads,
            shared_bytes,
            cooperative,
            early_start,
            cluster,
            range: range.as_ref(),
            arguments,
            extra,
        }
    }
}

impl Stream {
    /// Runs a kernel. [`KernelParameters`] lists what can be passed.
    ///
    /// # Errors
    /// Before anything reaches the driver: if the arguments differ from the kernel's signature in
    /// number, type, constness or alignment; if the kernel or any memory is on another device; if
    /// memory is under a conflicting host guard; if a shared tensor that is an input has never been
    /// written; or if the grid is past a limit, or has an offset that the kernel cannot read.
    ///
    /// # Safety
    /// The kernel touches only the memory that it was given and its module's globals, writes only
    /// what was given as mutable, and has no data race. If it is being recorded, this holds at
    /// every replay.
    #[inline]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        grid: Grid,
        parameters: impl KernelParameters,
    ) -> Result<()> {
        let mut arguments = Arguments::new();
        parameters.add_to(&mut arguments);
        // For plain buffers and values, the optimiser knows the answer.
        if arguments.pending.is_some() {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_shared(kernel, &grid, &mut arguments) };
        }
        // SAFETY: the caller's promise.
        let launched = unsafe { self.launch_list(kernel, &grid, &mut arguments) };
        // It is still `None`, and looking again to drop it would cost time.
        std::mem::forget(arguments.pending);
        launched
    }

    #[cold]
    unsafe fn launch_shared(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: &mut Arguments<'_>,
    ) -> Result<()> {
        arguments.with_shared(kernel.signature(), self.device(), self.is_recording(), |arguments| {
            // SAFETY: the caller's promise.
            unsafe { self.launch_list(kernel, grid, arguments) }
        })
    }

    unsafe fn launch_list(
        &self,
        kernel: &Kernel,
        grid: &Grid,
        arguments: &mut Arguments<'_>,
    ) -> Result<()> {
        let owner = kernel.module.device();
        if owner != self.device() {
            return Err(kernel.on_other_device(self.device()));
        }
        // Two places and not one value, or the shape is copied about in pieces that stall the core.
        let (plain, other);
        let shape = if let Some(row) = grid.as_plain_row(owner.summary(), &kernel.loaded.limits) {
            plain = row;
            &plain
        } else {
            other = kernel.shape(grid)?;
            &other
        };
        let mut packed = Packed::new();
        let parameters = packed.fill(owner.state, &kernel.loaded.expected, arguments);
        let is_plain = !(shape.is_empty() || shape.cooperative || shape.cluster.is_some());
        let Some(parameters) = parameters.filter(|_| is_plain) else {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_any(kernel, shape, arguments) };
        };
        let Shape { ref blocks, ref threads, shared_bytes, .. } = *shape;
        kernel.check_shared(shared_bytes)?;
        let function = kernel.function();
        let launch = PackedLaunch { function, blocks, threads, shared_bytes, parameters };
        let command = || kernel.command(shape, arguments);
        // SAFETY: the launch has been checked, and the caller answers for the kernel's code.
        unsafe { self.submit_packed(&kernel.module, &launch, command, &arguments.uses) }
            .map_err(|error| kernel.named(error))
    }

    #[inline(never)]
    unsafe fn launch_any(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        arguments: &mut Arguments<'_>,
    ) -> Result<()> {
        kernel.bind(shape, arguments, |operation, uses| {
            // SAFETY: the command has been checked, and the caller answers for the kernel's code.
            unsafe { self.submit(operation, uses, Fencing::None) }
                .map_err(|error| kernel.named(error))
        })
    }
}
