//! Attention and its gradients as plain loops.

use warpline_ops::nn::Attention;

use crate::values;

#[derive(Clone, Copy, Debug)]
pub struct Task {
    pub batch: usize,
    /// Those of `q`, and those of `k`.
    pub heads: [usize; 2],
    pub tokens: [usize; 2],
    pub size: usize,
    pub causal: bool,
}

impl Task {
    pub fn new(
        batch: usize,
        heads: [usize; 2],
        tokens: [usize; 2],
        size: usize,
        causal: bool,
    ) -> Self {
        Self { batch, heads, tokens, size, causal }
    }

    pub fn options(&self) -> Attention {
        Attention::new().with_causal(self.causal)
    }

    /// The shapes of `q`, `k`, `v` and `dy`.
    pub fn shapes(&self) -> [[usize; 4]; 4] {
        [0, 1, 1, 0].map(|side| [self.batch, self.heads[side], self.tokens[side], self.size])
    }

    /// `q`, `k`, `v` and `dy`.
    pub fn inputs(&self) -> [Vec<f64>; 4] {
        [0, 1, 2, 3].map(|index| values(index as u64 + 1, &self.shapes()[index]))
    }

    /// `y`, `dq`, `dk` and `dv`.
    pub fn results(&self, [q, k, v, dy]: &[Vec<f64>; 4]) -> [Vec<f64>; 4] {
        let Self { batch, heads: [heads, key_heads], tokens: [queries, keys], size, causal } =
            *self;
        let [mut y, mut dq, mut dk, mut dv] = [q, q, k, v].map(|like| vec![0.0; like.len()]);
        let scale = 1.0 / (size as f64).sqrt();
        let dot = |a: &[f64], b: &[f64]| (0..size).map(|i| a[i] * b[i]).sum::<f64>();
        for row in 0..batch * heads * queries {
            let (at, first) = (row * size, row / queries / (heads / key_heads) * keys);
            let seen = if causal { keys - queries + row % queries + 1 } else { keys };
            let places = (first..first + seen).map(|key| key * size);
            let terms =
                Vec::from_iter(places.clone().map(|key| (dot(&q[at..], &k[key..]) * scale).exp()));
            let total: f64 = terms.iter().sum();
            for (key, term) in places.clone().zip(&terms) {
                (0..size).for_each(|i| y[at + i] += term / total * v[key + i]);
            }
            let delta = dot(&dy[at..], &y[at..]);
            for (key, term) in places.zip(&terms) {
                let change = term / total * (dot(&dy[at..], &v[key..]) - delta) * scale;
                for i in 0..size {
                    dq[at + i] += change * k[key + i];
                    dk[key + i] += change * q[at + i];
                    dv[key + i] += term / total * dy[at + i];
                }
            }
        }
        [y, dq, dk, dv]
    }
}
