//! The checks of attention's shapes, and its operands in the form that all implementations take.

use warpline::{DeviceView, DeviceViewMut, Element, KernelParameters, Result, Stream};

use super::Attention;
use crate::cache::check_float;
use crate::error::bail;
use crate::overlap::Memory;
use crate::tensor::Layout;
use crate::{AnyFloat, TensorView, TensorViewMut, team};

/// A team of threads holds a head in its registers. The manual states both limits.
const MAX_SIZE: usize = 512;

/// Kernels count tokens, heads and rows in 32 bits.
const MAX_COUNT: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Problem {
    pub batch: usize,
    pub key_heads: usize,
    /// The heads of `q` for each of `k`.
    pub group: usize,
    pub queries: usize,
    /// The tokens of `k`. With a cache, these are the new ones.
    pub keys: usize,
    /// The tokens that fit in the cache, or without one `keys`.
    pub capacity: usize,
    pub size: usize,
    pub is_causal: bool,
    pub is_repeatable: bool,
    pub scale: f64,
}

impl Problem {
    pub fn new<T: AnyFloat>(
        stream: &Stream,
        options: &Attention,
        [q, k, v]: &[TensorView<'_, T>; 3],
    ) -> Result<Self> {
        let ([batch, heads, queries, size], [_, key_heads, keys, _]) = (q.dims("q")?, k.dims("k")?);
        k.expect_shape("k", &[batch, key_heads, keys, size])?;
        v.expect_shape("v", k.shape())?;
        if !heads.is_multiple_of(key_heads) {
            bail!(
                InvalidInput,
                "`q` has {heads} heads, which is no multiple of the {key_heads} of `k`; the axes \
                 are [batch, heads, tokens, size]"
            );
        }
        if options.causal && queries > keys {
            bail!(
                InvalidInput,
                "causal attention needs a key for each query, but `q` has {queries} tokens and `k` {keys}"
            );
        }
        if size > MAX_SIZE {
            bail!(Unsupported, "a head has {size} elements, but attention allows {MAX_SIZE}");
        }
        let scale = options.scale.unwrap_or((size.max(1) as f64).sqrt().recip());
        if !(scale as f32).is_finite() {
            bail!(InvalidInput, "the scale is {scale}, but must be a finite `f32`");
        }
        let group = heads.checked_div(key_heads).unwrap_or(0);
        let counts = [keys, group.saturating_mul(queries), batch.saturating_mul(heads)];
        for (count, what) in
            counts.into_iter().zip(["keys", "queries for a key head", "heads in the batch"])
        {
            check_count(count, what)?;
        }
        check_float::<T>(stream.device())?;
        let (is_causal, is_repeatable) = (options.causal, options.repeatable);
        Ok(Self {
            batch,
            key_heads,
            group,
            queries,
            keys,
            capacity: keys,
            size,
            is_causal,
            is_repeatable,
            scale,
        })
    }

    /// The problem with caches of this shape.
    pub fn with_caches(self, keys: &[usize], values: &[usize]) -> Result<Self> {
        let Self { batch, key_heads, size, .. } = self;
        let capacity = keys.get(2).copied().unwrap_or(0);
        for (name, shape) in [("key_cache", keys), ("value_cache", values)] {
            if shape != [batch, key_heads, capacity, size] {
                bail!(
                    InvalidInput,
                    "`{name}` has the shape {shape:?}, but both caches need [{batch}, {key_heads}, capacity, {size}]"
                );
            }
        }
        if self.keys > capacity {
            bail!(
                InvalidInput,
                "`k` has {} tokens, but the caches hold only {capacity}",
                self.keys
            );
        }
        check_count(capacity, "tokens in a cache").map(|()| Self { capacity, ..self })
    }

    /// The queries of a key head.
    pub fn rows(&self) -> usize {
        self.group * self.queries
    }

    pub fn statistics_shape(&self) -> [usize; 3] {
        [self.batch, self.key_heads * self.group, self.queries]
    }

    /// The queries of all heads.
    pub fn all_rows(&self) -> usize {
        self.batch * self.key_heads * self.rows()
    }

    /// Into how many parts it pays to split a row's keys, if that helps to fill the device. Joining them
    /// takes another kernel, and a cache is seldom full.
    pub fn useful_parts<T>(&self) -> usize {
        let bytes = self.capacity * self.size * size_of::<T>();
        let whole = if self.capacity > self.keys { 128 << 10 } else { 64 << 10 };
        if bytes <= whole { 1 } else { bytes / (32 << 10) }
    }

    /// `Sizes` of `attention.h`.
    pub fn sizes(&self) -> [u64; 7] {
        let Self { batch, key_heads, group, queries, keys, capacity, is_causal, .. } = *self;
        [batch, key_heads, group, queries, keys, capacity, is_causal.into()].map(|size| size as u64)
    }
}

fn check_count(count: usize, what: &str) -> Result<()> {
    if count > MAX_COUNT {
        bail!(Unsupported, "there are {count} {what}, but attention allows {MAX_COUNT}");
    }
    Ok(())
}

/// A tensor of `[batch, heads, tokens, size]` in which the elements of a head lie side by side.
#[derive(Clone, Copy)]
pub(super) struct Heads<V> {
    pub memory: V,
    /// The strides of the first three axes. That of an axis with one index is as if it were outermost.
    pub steps: [usize; 3],
}

pub(super) type Input<'a, T> = Heads<DeviceView<'a, T>>;
pub(super) type Output<'a, T> = Heads<DeviceViewMut<'a, T>>;

/// A kernel's `OUTPUT`, which may be null.
type Written<'a, T> = (Option<DeviceViewMut<'a, T>>, [u64; 3]);

/// `None` if heads cannot be used as they lie.
fn steps_of(layout: Layout) -> Option<[usize; 3]> {
    let (all, layout) = layout.tight();
    let step = |axis: usize| match layout.shape[axis] {
        1 => all.len().next_multiple_of(8),
        _ => layout.strides[axis] as usize,
    };
    (layout.offset == 0 && (layout.shape[3] == 1 || layout.strides[3] == 1))
        .then(|| [0, 1, 2].map(step))
}

fn dense_steps(shape: &[usize]) -> [usize; 3] {
    steps_of(Layout::contiguous(shape)).unwrap_or_default()
}

impl<'a, T: AnyFloat> Input<'a, T> {
    /// The view keeps a copy, if one is needed.
    pub fn of(stream: &Stream, view: &'a TensorView<'_, T>) -> Result<Self> {
        Ok(match steps_of(view.layout()) {
            Some(steps) => Self { memory: view.strided(stream)?.0, steps },
            None => Self { memory: view.load(stream)?, steps: dense_steps(view.shape()) },
        })
    }

    /// Whether each head starts at a multiple of 16 bytes.
    pub fn is_packed(&self) -> bool {
        self.memory.is_empty()
            || team::starts_pack(self.memory)
                && self.steps.iter().all(|step| (step * size_of::<T>()).is_multiple_of(16))
    }

    pub fn parameters(self) -> Result<impl KernelParameters + use<'a, T>> {
        Ok((self.memory.cast::<T::AsStored>()?, self.steps.map(|step| step as u64)))
    }
}

impl<T: AnyFloat> Output<'_, T> {
    /// Lends the view to `write`, which sets all of it or else `reads` it too.
    pub fn lend(
        stream: &Stream,
        view: &mut TensorViewMut<'_, T>,
        reads: bool,
        write: impl FnOnce(Output<'_, T>) -> Result<()>,
    ) -> Result<()> {
        let own = steps_of(view.layout());
        let steps = own.unwrap_or_else(|| dense_steps(view.shape()));
        let write = |memory: DeviceViewMut<'_, T>| write(Heads { memory, steps });
        match own {
            Some(_) => view.lend(stream, reads, write),
            None if reads => view.update(stream, write),
            None => view.overwrite(stream, write),
        }
    }

    pub fn as_input(&self) -> Input<'_, T> {
        Heads { memory: self.memory.as_view(), steps: self.steps }
    }

    pub fn parameters(&mut self) -> Result<Written<'_, T::AsStored>> {
        Ok((Some(self.memory.cast_mut()?), self.steps.map(|step| step as u64)))
    }
}

impl<V: Memory> Memory for Heads<V> {
    fn bytes(&self) -> Option<DeviceView<'_, u8>> {
        self.memory.bytes()
    }
}

/// The caches, and how many tokens each sequence has in them.
pub(super) struct Cache<'a, T: Element> {
    pub keys: Output<'a, T>,
    pub values: Output<'a, T>,
    pub lengths: DeviceView<'a, u32>,
}

/// The operands of a forward pass. They have the problem's sizes, and `y` is not empty.
pub(super) struct Forward<'a, T: AnyFloat> {
    /// `q`, `k` and `v`.
    pub inputs: [Input<'a, T>; 3],
    pub cache: Option<Cache<'a, T>>,
    pub y: Output<'a, T>,
    pub statistics: Option<DeviceViewMut<'a, T::Widened>>,
}

impl<T: AnyFloat> Forward<'_, T> {
    pub fn is_packed(&self) -> bool {
        let caches = self.cache.iter().flat_map(|cache| [&cache.keys, &cache.values]);
        caches.chain([&self.y]).map(Output::as_input).chain(self.inputs).all(|it| it.is_packed())
    }
}

/// The operands of a backward pass. They have the problem's sizes, and none is empty.
pub(super) struct Backward<'a, T: AnyFloat> {
    /// `q`, `k`, `v`, `y` and `dy`.
    pub inputs: [Input<'a, T>; 5],
    pub statistics: DeviceView<'a, T::Widened>,
    /// `dq`, `dk` and `dv`.
    pub gradients: [Output<'a, T>; 3],
}

impl<T: AnyFloat> Backward<'_, T> {
    pub fn is_packed(&self) -> bool {
        self.gradients.iter().map(Output::as_input).chain(self.inputs).all(|it| it.is_packed())
    }
}
