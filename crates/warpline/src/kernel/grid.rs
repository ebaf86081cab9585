//! How many threads a launch has, and the check of that against the limits.

use warpline_types::{Error, Result, bail, error};

use super::range::{dividing_block, uneven_axis};
use crate::hal::{FunctionLimits, WorkRange};
use crate::{DeviceSummary, Extent, Kernel};

pub(super) const AXES: [char; 3] = ['x', 'y', 'z'];

/// Neighbours along x share memory transactions, so a chosen block is at least this wide if it can be.
pub(super) const ROW_THREADS: usize = 32;

/// The blocks and threads of a launch, in one to three dimensions. A grid with an axis of 0 is
/// legal and runs nothing.
///
/// ```
/// use warpline::Grid;
///
/// let any_block_size = Grid::covering(1_000_000);
/// let tiles = Grid::covering((1920, 1080)).with_block_size((16, 16));
/// let by_blocks = Grid::blocks(132, 256).with_shared_bytes(96 << 10);
/// let no_spare_threads = Grid::exact((1000, 750));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Grid {
    count: [usize; 3],
    unit: Unit,
    /// It covers its threads, and has nothing set but shared memory and an early start. A launch then tests only this.
    is_plain: bool,
    block_size: Option<[usize; 3]>,
    shared_bytes: usize,
    cooperative: bool,
    /// The parameters that it reads before it waits, one bit each.
    early_start: Option<u32>,
    cluster_size: Option<[u32; 3]>,
    offset: Option<[usize; 3]>,
}

/// What a grid counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    LeastThreads,
    Threads,
    Blocks,
}

impl Grid {
    /// At least this many threads along each axis, in blocks of a size that suits the kernel. The
    /// kernel must ignore the threads beyond.
    #[inline]
    pub fn covering(threads: impl Extent) -> Self {
        Self {
            count: threads.axes(),
            unit: Unit::LeastThreads,
            is_plain: true,
            block_size: None,
            shared_bytes: 0,
            cooperative: false,
            early_start: None,
            cluster_size: None,
            offset: None,
        }
    }

    /// Exactly this many threads along each axis, like OpenCL's global work size. The kernel need
    /// not test its index.
    ///
    /// The block size is chosen to divide the grid, so this works on every device. A size with no
    /// small factors gets tiny blocks, which are slow: prefer [`covering`](Self::covering) there.
    ///
    /// A [block size of your own](Self::with_block_size) must divide the grid too, unless the kernel
    /// can have a smaller last block. That needs OpenCL C which was compiled with `-cl-std=CL2.0`
    /// or later, and a device with non-uniform work-groups.
    ///
    /// ```
    /// use warpline::{Device, Grid, Source};
    ///
    /// let text = "__global__ void one(int* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }";
    /// let device = Device::best()?;
    /// let (stream, one) = (device.new_stream()?, device.compile(Source::portable(text))?.kernel("one")?);
    /// let mut x = stream.zeros::<i32>(1000)?;
    /// // SAFETY: there is one thread for each element.
    /// unsafe { stream.launch(&one, Grid::exact(x.len()), &mut x) }?;
    /// assert_eq!(stream.download(&x)?, [1; 1000]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    #[inline]
    pub fn exact(threads: impl Extent) -> Self {
        Self { unit: Unit::Threads, is_plain: false, ..Self::covering(threads) }
    }

    /// Exactly `count` blocks of `size` threads.
    #[inline]
    pub fn blocks(count: impl Extent, size: impl Extent) -> Self {
        Self { unit: Unit::Blocks, ..Self::covering(count).with_block_size(size) }
    }

    /// Sets the threads in each block. [`Kernel::fit_block`] gives a size that the device takes.
    #[inline]
    pub fn with_block_size(self, size: impl Extent) -> Self {
        Self { block_size: Some(size.axes()), is_plain: false, ..self }
    }

    /// Makes `get_global_id` start at `offset` along x, y and z, like OpenCL's global work offset.
    /// The number of threads stays the same, and blocks are still counted from 0.
    ///
    /// Only OpenCL C and SPIR-V can read an offset. With any other kernel, one that is not all zeros
    /// makes the launch an `Unsupported` error.
    ///
    /// ```
    /// // The pixels of a 640 by 480 image that are not on its border.
    /// let inside = warpline::Grid::exact((638, 478)).with_offset([1, 1, 0]);
    /// ```
    #[inline]
    pub fn with_offset(self, offset: [usize; 3]) -> Self {
        Self { offset: Some(offset), is_plain: false, ..self }
    }

    /// Gives each block dynamic shared memory: `extern __shared__` in CUDA, the kernel's sole
    /// `__local` pointer parameter in OpenCL. More than 48 KiB needs nothing further.
    #[inline]
    pub fn with_shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Runs all blocks at once, so that the kernel may synchronise the whole grid.
    /// [`Kernel::max_cooperative_blocks`](crate::Kernel::max_cooperative_blocks) says how many fit.
    #[inline]
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, is_plain: false, ..self }
    }

    /// In a graph, lets the kernel start while the kernels that it follows are still running. That
    /// hides most of the time between small kernels. CUDA calls it a programmatic dependent launch.
    ///
    /// Each thread must call `cudaGridDependencySynchronize()` before it reads or writes device
    /// memory, and before it returns. It may prefetch before that. The kernel starts when each block
    /// of the earlier one has ended or called `cudaTriggerProgrammaticLaunchCompletion()`.
    ///
    /// This needs CUDA 12.3 and compute capability 9.0. On other devices, and outside a graph, the
    /// launch is an ordinary one.
    #[inline]
    pub fn starting_early(self) -> Self {
        self.starting_early_to_read(&[])
    }

    /// As [`starting_early`](Self::starting_early), for a kernel that reads these parameters, counted
    /// from 0, before it waits. A layer may load its weights so. If another kernel that starts early
    /// writes their memory as an argument, earlier in the graph, this one gets an ordinary start. So it
    /// does if it names a parameter from 32 on.
    #[inline]
    pub fn starting_early_to_read(self, parameters: &[usize]) -> Self {
        let with = |bits: u32, &index: &usize| (index < 32).then(|| bits | 1 << index);
        Self { early_start: parameters.iter().try_fold(0, with), ..self }
    }

    /// Groups the blocks into clusters of this many, which run at once and can reach each other's
    /// shared memory. That needs CUDA's compute capability 9.0.
    ///
    /// A covering grid is rounded up to whole clusters, and any other must be made of them.
    /// [`Kernel::max_cluster_blocks`](crate::Kernel::max_cluster_blocks) says how large one may be.
    /// A kernel's own `__cluster_dims__` needs no call of this.
    #[inline]
    pub fn with_cluster_size(self, size: impl Extent) -> Self {
        let size = size.axes().map(|blocks| blocks.try_into().unwrap_or(u32::MAX));
        Self { cluster_size: Some(size), is_plain: false, ..self }
    }

    /// The usual grid is a row of blocks of the preferred size, which needs little checking.
    #[inline(always)]
    pub(super) fn as_plain_row(
        &self,
        device: &DeviceSummary,
        kernel: &FunctionLimits,
    ) -> Option<Shape> {
        let ([width, height, depth], block) = (self.count, kernel.preferred_block_threads);
        let plain = self.is_plain
            && kernel.required_block_size.is_none()
            && !kernel.needs_cluster
            && (height, depth) == (1, 1)
            && block.is_power_of_two()
            && block <= width.min(kernel.max_block_threads).min(device.max_block_size[0])
            && width <= device.max_grid_size[0].min(isize::MAX as usize);
        if plain {
            Some(self.shaped([blocks_for(width, block), 1, 1], [block, 1, 1]))
        } else {
            None
        }
    }

    /// Chooses the block size if that was left open, and checks it.
    #[inline]
    pub(super) fn threads(
        &self,
        device: &DeviceSummary,
        kernel: &FunctionLimits,
    ) -> Result<[usize; 3]> {
        let threads = match self.block_size.or(kernel.required_block_size) {
            Some(size) => size,
            None if self.unit == Unit::Threads => {
                dividing_block(choose_block(self.count, device, kernel), self.count, device, kernel)
            }
            None => choose_block(self.count, device, kernel),
        };
        let total = threads[0].saturating_mul(threads[1]).saturating_mul(threads[2]);
        let fits = total != 0
            && total <= kernel.max_block_threads.min(device.max_block_threads)
            && (0..3).all(|axis| threads[axis] <= device.max_block_size[axis])
            && kernel.required_block_size.is_none_or(|required| required == threads);
        if !fits {
            return Err(bad_block(threads, total, device, kernel));
        }
        Ok(threads)
    }

    /// Chooses what was left open, and checks the result. The size of a cluster and the range are
    /// left to check.
    pub(super) fn resolve(&self, device: &DeviceSummary, kernel: &FunctionLimits) -> Result<Shape> {
        let threads = self.threads(device, kernel)?;
        let clustered = self.cluster_size.is_some() || kernel.needs_cluster;
        let cluster = clustered.then(|| self.cluster(kernel)).transpose()?;
        let mut blocks = self.count;
        for (axis, count) in blocks.iter_mut().enumerate() {
            if self.unit != Unit::Blocks {
                *count = blocks_for(*count, threads[axis]);
            }
            if let Some(step) = cluster.map(|size| usize::from(size[axis])) {
                if self.unit != Unit::LeastThreads && !count.is_multiple_of(step) {
                    return Err(broken_cluster(*count, axis, step));
                }
                *count = count.checked_next_multiple_of(step).unwrap_or(usize::MAX);
            }
            if *count > device.max_grid_size[axis] || count.checked_mul(threads[axis]).is_none() {
                let limit = device.max_grid_size[axis].min(usize::MAX / threads[axis]);
                return Err(bad_grid(*count, axis, limit, device));
            }
        }
        Ok(Shape { cluster, range: self.range(blocks, threads), ..self.shaped(blocks, threads) })
    }

    /// `None` if the threads are whole blocks, counted from 0.
    #[inline]
    fn range(&self, blocks: [usize; 3], block: [usize; 3]) -> Option<WorkRange> {
        let offset = self.offset.unwrap_or_default();
        if self.unit == Unit::Threads && uneven_axis(self.count, block).is_some() {
            return Some(WorkRange { offset, threads: self.count });
        }
        let threads = || std::array::from_fn(|axis| blocks[axis] * block[axis]);
        (offset != [0; 3]).then(|| WorkRange { offset, threads: threads() })
    }

    #[cold]
    fn cluster(&self, kernel: &FunctionLimits) -> Result<[u8; 3]> {
        let asked = self.cluster_size.map(|size| size.map(|blocks| blocks as usize));
        let Some(size @ [x, y, z]) = asked.or(kernel.required_cluster_size) else {
            bail!(InvalidGrid, "the kernel runs only in clusters: use `Grid::with_cluster_size`");
        };
        if let Some([a, b, c]) = kernel.required_cluster_size.filter(|required| *required != size) {
            bail!(
                InvalidGrid,
                "cluster of ({x}, {y}, {z}) blocks, but the kernel requires ({a}, {b}, {c})"
            );
        }
        match size.map(u8::try_from) {
            [Ok(x @ 1..), Ok(y @ 1..), Ok(z @ 1..)] => Ok([x, y, z]),
            _ if size.contains(&0) => {
                bail!(
                    InvalidGrid,
                    "cluster of ({x}, {y}, {z}) blocks, but each axis needs at least 1"
                )
            }
            _ => bail!(
                InvalidGrid,
                "cluster of ({x}, {y}, {z}) blocks, which is more than any device allows"
            ),
        }
    }

    #[inline(always)]
    fn shaped(&self, blocks: [usize; 3], threads: [usize; 3]) -> Shape {
        Shape {
            blocks,
            threads,
            shared_bytes: self.shared_bytes,
            cooperative: self.cooperative,
            early_start: self.early_start,
            cluster: None,
            range: None,
        }
    }
}

impl Kernel {
    /// The block size nearest to `wanted` that this kernel can run with. Devices differ widely: some
    /// allow a kernel 1024 threads, and some 32.
    ///
    /// A size that fits is returned as it is. Otherwise axes are halved, z first and x last, so
    /// powers of two stay powers of two. A kernel that requires a size gets that one.
    ///
    /// ```
    /// use warpline::{Device, Grid, Source};
    ///
    /// let source = Source::portable("__global__ void idle() {}");
    /// let kernel = Device::best()?.compile(source)?.kernel("idle")?;
    /// let grid = Grid::covering((1920, 1080)).with_block_size(kernel.fit_block((16, 16)));
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn fit_block(&self, wanted: impl Extent) -> [usize; 3] {
        if let Some(required) = self.loaded.limits.required_block_size {
            return required;
        }
        let (mut size, mut room) = (wanted.axes(), self.max_block_threads());
        for (threads, most) in size.iter_mut().zip(self.module.device().summary().max_block_size) {
            while *threads > most.min(room).max(1) {
                *threads /= 2;
            }
            *threads = (*threads).max(1);
            room /= *threads;
        }
        size
    }
}

/// `div_ceil`, without the division in the usual case.
#[inline]
fn blocks_for(threads: usize, block: usize) -> usize {
    if block.is_power_of_two() {
        (threads >> block.trailing_zeros()) + usize::from(threads & (block - 1) != 0)
    } else {
        threads.div_ceil(block)
    }
}

/// Shares a power of two of threads among the axes: a row along x first, then y and z as far as
/// they are needed, and what is left to x again.
#[inline]
fn choose_block(count: [usize; 3], device: &DeviceSummary, kernel: &FunctionLimits) -> [usize; 3] {
    let most = kernel.preferred_block_threads.min(kernel.max_block_threads);
    let floor = |threads: usize| threads.max(1).ilog2();
    let mut left = floor(most);
    let mut powers = [0; 3];
    for (axis, most) in [(0, ROW_THREADS.ilog2()), (1, u32::MAX), (2, u32::MAX), (0, u32::MAX)] {
        let needed = usize::BITS - count[axis].saturating_sub(1).leading_zeros();
        let more =
            (needed.min(most).min(floor(device.max_block_size[axis])) - powers[axis]).min(left);
        powers[axis] += more;
        left -= more;
    }
    // Kernels that shuffle expect whole warps, however few threads have work.
    let to_warp = ROW_THREADS.ilog2().saturating_sub(powers.iter().sum()).min(left);
    powers[0] = (powers[0] + to_warp).min(floor(device.max_block_size[0]));
    powers.map(|power| 1 << power)
}

#[cold]
fn bad_block(
    size: [usize; 3],
    total: usize,
    device: &DeviceSummary,
    kernel: &FunctionLimits,
) -> Error {
    let [x, y, z] = size;
    if total == 0 {
        return error!(
            InvalidGrid,
            "block of ({x}, {y}, {z}) threads, but each axis needs at least 1"
        );
    }
    if let Some([a, b, c]) = kernel.required_block_size.filter(|required| *required != size) {
        return error!(
            InvalidGrid,
            "block of ({x}, {y}, {z}) threads, but the kernel requires ({a}, {b}, {c})"
        );
    }
    if total > device.max_block_threads {
        return error!(
            InvalidGrid,
            "block of {total} threads, but {device} allows {}", device.max_block_threads
        );
    }
    match (0..3).find(|&axis| size[axis] > device.max_block_size[axis]) {
        Some(axis) => error!(
            InvalidGrid,
            "block of {} threads along {}, but {device} allows {}",
            size[axis],
            AXES[axis],
            device.max_block_size[axis]
        ),
        None => error!(
            InvalidGrid,
            "block of {total} threads, but this kernel allows {} on {device}, by its launch bounds or its registers",
            kernel.max_block_threads
        ),
    }
}

#[cold]
fn bad_grid(blocks: usize, axis: usize, limit: usize, device: &DeviceSummary) -> Error {
    error!(InvalidGrid, "grid of {blocks} blocks along {}, but {device} allows {limit}", AXES[axis])
}

#[cold]
fn broken_cluster(blocks: usize, axis: usize, step: usize) -> Error {
    error!(
        InvalidGrid,
        "grid of {blocks} blocks along {}, which is not a whole number of clusters of {step}",
        AXES[axis]
    )
}

/// A grid with nothing left to choose, within the limits on blocks and threads.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub blocks: [usize; 3],
    pub threads: [usize; 3],
    pub shared_bytes: usize,
    pub cooperative: bool,
    pub early_start: Option<u32>,
    pub cluster: Option<[u8; 3]>,
    pub range: Option<WorkRange>,
}

impl Shape {
    pub fn cluster_blocks(&self) -> usize {
        self.cluster.into_iter().flatten().map(usize::from).product()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.blocks[0] == 0 || self.blocks[1] == 0 || self.blocks[2] == 0
    }
}
