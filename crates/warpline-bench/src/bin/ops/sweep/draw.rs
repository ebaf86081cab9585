//! Seeded choices, which are the same on every machine.

use warpline_ops::nn::Layout;

use super::row::Arithmetic;

pub struct Draw {
    state: u64,
    /// The most elements in a tensor, and products in an operation, that keep a row short.
    limits: [usize; 2],
}

impl Draw {
    pub fn new(seeds: [u64; 3], is_gpu: bool) -> Self {
        let limits = if is_gpu { [1 << 27, 1 << 36] } else { [1 << 20, 1 << 28] };
        let mut draw = Self { state: 0, limits };
        for seed in seeds {
            draw.state = draw.next() ^ seed;
        }
        draw
    }

    /// SplitMix64.
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[(self.next() % choices.len() as u64) as usize].clone()
    }

    pub fn layout(&mut self) -> Layout {
        self.pick(&[Layout::ChannelsFirst, Layout::ChannelsLast])
    }

    /// For products of `f32`.
    pub fn single(&mut self) -> Arithmetic {
        self.pick(&[Arithmetic::F32, Arithmetic::Tf32])
    }

    /// For an operation that also takes 16 bits.
    pub fn storage(&mut self) -> Arithmetic {
        self.pick(&[
            Arithmetic::F32,
            Arithmetic::F32,
            Arithmetic::Bf16,
            Arithmetic::Bf16,
            Arithmetic::F16,
        ])
    }

    /// For products of any type that networks use.
    pub fn product(&mut self) -> Arithmetic {
        self.pick(&[Arithmetic::F32, Arithmetic::Tf32, Arithmetic::Bf16, Arithmetic::F16])
    }

    /// One of the ascending `counts` of items that stays within the limits, or else the first.
    pub fn count(&mut self, counts: &[usize], elements: usize, products: usize) -> usize {
        let most = (self.limits[0] / elements).min(self.limits[1] / products.max(1));
        self.pick(&counts[..counts.partition_point(|&count| count <= most).max(1)])
    }

    /// A number of images or sequences, each of which has these elements and products.
    pub fn batch(&mut self, elements: usize, products: usize) -> usize {
        self.count(&[1, 8, 16, 32, 64, 128, 256], elements, products)
    }
}
