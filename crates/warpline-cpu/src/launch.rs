//! The sizes and arguments of one launch.

use std::ops::Range;

/// The sizes of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The size of the grid, in blocks.
    pub blocks: [u32; 3],
    /// The size of each block.
    pub threads: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: usize,
    /// Whether all blocks must run at once, so that they can wait for each other.
    pub cooperative: bool,
    /// The size of each cluster, in blocks.
    pub cluster: Option<[u32; 3]>,
}

impl Shape {
    /// How many threads a block has.
    pub fn block_threads(&self) -> usize {
        self.threads.iter().product::<u32>() as usize
    }

    /// How many blocks the grid has.
    pub fn block_count(&self) -> u64 {
        self.blocks.iter().map(|&count| u64::from(count)).product()
    }

    /// How many blocks a cluster has.
    pub fn cluster_blocks(&self) -> usize {
        self.cluster.map_or(1, |size| size.iter().product::<u32>() as usize)
    }

    /// The index of a block by its number. The blocks of a cluster have numbers that follow each other.
    pub(crate) fn block_index(&self, number: u64) -> [u32; 3] {
        let Some(size) = self.cluster else { return position(number, self.blocks) };
        let count = self.cluster_blocks() as u64;
        let first = position(number / count, [0, 1, 2].map(|axis| self.blocks[axis] / size[axis]));
        let within = position(number % count, size);
        [0, 1, 2].map(|axis| first[axis] * size[axis] + within[axis])
    }
}

/// The position of the `rank`th thread or block, with x changing fastest.
pub(crate) fn position(rank: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [rank % width, rank / width % height, rank / width / height].map(|index| index as u32)
}

/// A range of memory that a kernel is given.
#[derive(Clone, Copy)]
pub struct View {
    /// Where it starts.
    pub address: usize,
    /// How long it is.
    pub bytes: usize,
    /// Whether the kernel may write it.
    pub writable: bool,
}

/// What a launch passes to a kernel.
#[derive(Clone)]
pub enum Argument {
    /// A range of the launch's value bytes.
    Value(Range<usize>),
    /// A pointer to memory whose bounds are known.
    View(View),
    /// A pointer of which nothing more is known.
    Address(usize),
    /// Memory that the kernel reaches through other pointers. These follow the parameters.
    Extra(View),
}
