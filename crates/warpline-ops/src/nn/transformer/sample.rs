//! Chooses the next token from logits.

use std::f64::consts::LOG2_E;

use warpline::{DeviceView, DeviceViewMut, Grid, Result, Stream};

use super::kernels::{File, Teams, busy_threads, largest_block, rows_of};
use crate::error::bail;
use crate::float::Real;
use crate::overlap::disjoint;
use crate::strategy::{Strategy, check_loop_steps};
use crate::team::{BLOCK, block_size};
use crate::{AnyFloat, Tensor, TensorMut, TensorView, TensorViewMut};

static GREEDY: File<0> = File::new("greedy.cu", include_str!("greedy.cu"));
static SAMPLE: File<1> = File::new("sample.cu", include_str!("sample.cu"));

/// The logits that a GPU's thread loads at once.
const BATCH: usize = 8;

/// The most times that a draw reads its row.
const MAX_PASSES: usize = 24;

/// The settings of [`sample`]. They apply in the order of transformers' logits processors: the
/// temperature, then top-k, then top-p.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    /// Without one, the first of the greatest logits is taken, which no other setting could remove.
    pub seed: Option<u64>,
    /// Each step of a seed has independent draws. The default is 0.
    pub step: u64,
    /// Divides the logits. It is above 0, and by default 1.
    pub temperature: f64,
    /// Keeps this many of the greatest logits, and any that tie with the last. By default it keeps all.
    pub top_k: usize,
    /// Keeps the fewest of the likeliest tokens whose probabilities reach this sum, and at least one. It
    /// is from 0 to 1, and by default 1.
    pub top_p: f64,
}

impl Sampling {
    /// What a draw gives for a row that has NaN or `+inf`, or nothing but `-inf`.
    pub const NO_TOKEN: u32 = u32::MAX;

    /// Takes the greatest logit. As in `torch.argmax`, that is the first if several tie, and NaN is the
    /// greatest.
    pub fn greedy() -> Self {
        Self { seed: None, step: 0, temperature: 1.0, top_k: usize::MAX, top_p: 1.0 }
    }

    /// Draws from the softmax of the logits, at the seed's step 0.
    pub fn new(seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::greedy() }
    }

    /// Sets [`step`](Self::step).
    pub fn with_step(self, step: u64) -> Self {
        Self { step, ..self }
    }

    /// Sets [`temperature`](Self::temperature).
    pub fn with_temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// Sets [`top_k`](Self::top_k).
    pub fn with_top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Sets [`top_p`](Self::top_p).
    pub fn with_top_p(self, top_p: f64) -> Self {
        Self { top_p, ..self }
    }

    fn check(self) -> Result<()> {
        let Self { temperature, top_k, top_p, .. } = self;
        if !(temperature > 0.0 && temperature.is_finite()) {
            bail!(
                InvalidInput,
                "the temperature is {temperature}, but must be finite and above 0: for the likeliest \
                 token, use `Sampling::greedy`"
            );
        }
        if top_k == 0 {
            bail!(InvalidInput, "`top_k` is 0, but must keep 1 token or more");
        }
        if !(0.0..=1.0).contains(&top_p) {
            bail!(InvalidInput, "`top_p` is {top_p}, but must be from 0 to 1");
        }
        Ok(())
    }
}

/// Chooses a token from each row of `logits`, which has the shape of `tokens` with the vocabulary after it.
///
/// A draw depends only on the settings, the row and its index, so every device gives the same token. One
/// whose logit is `-inf` is never drawn; see also [`Sampling::NO_TOKEN`]. Give each call its own step. In a
/// graph, replay `k`, counted from 0, has the recorded step plus `k`.
///
/// ```
/// use warpline_ops::nn::{self, Sampling};
/// use warpline_ops::make;
///
/// let stream = warpline::Device::best()?.new_stream()?;
/// let logits = stream.upload(&[0.5f32, 3.0, 2.5, -1.0])?;
/// assert_eq!(make(|out| nn::sample(&stream, &Sampling::greedy(), &logits, out))?.to_vec()?, [1]);
///
/// let options = Sampling::new(7).with_temperature(0.8).with_top_k(2);
/// assert!(matches!(make(|out| nn::sample(&stream, &options, &logits, out))?.to_vec()?[..], [1 | 2]));
/// # Ok::<(), warpline::Error>(())
/// ```
///
/// # Errors
/// If a setting is out of range, the vocabulary is empty, the shapes do not match, the logits have never
/// been written, or a tensor is on another device.
pub fn sample<T: AnyFloat>(
    stream: &Stream,
    options: &Sampling,
    logits: impl Tensor<Element = T>,
    mut tokens: impl TensorMut<Element = u32>,
) -> Result<()> {
    choose(stream, options, logits.as_tensor(), tokens.as_tensor_mut())
        .map_err(|error| error.about("sample"))
}

fn choose<T: AnyFloat>(
    stream: &Stream,
    options: &Sampling,
    logits: TensorView<'_, T>,
    mut tokens: TensorViewMut<'_, u32>,
) -> Result<()> {
    options.check()?;
    let (shape, [rows, len]) = (logits.shape(), rows_of("logits", logits.shape())?);
    if len == 0 && rows > 0 {
        bail!(InvalidInput, "`logits` has the shape {shape:?}, so there is no token to choose");
    }
    // One row's token may be a buffer of one element.
    if shape.len() > 1 || tokens.is_unshaped() || tokens.shape() != [1] {
        tokens.expect_shape("tokens", &shape[..shape.len() - 1])?;
    }
    let logits = logits.load(stream)?;
    tokens.overwrite(stream, |tokens| {
        disjoint!(logits => tokens)?;
        // SAFETY: there is a row of `len` logits for each token.
        unsafe {
            match options.seed {
                _ if rows == 0 => Ok(()),
                None => greatest(stream, len, logits, tokens),
                Some(seed) => draw(stream, (options, seed), len, logits, tokens),
            }
        }
    })
}

/// # Safety
/// There is a row of `len` logits for each token. Neither number is 0, and `len` is below 2^31.
unsafe fn greatest<T: AnyFloat>(
    stream: &Stream,
    len: usize,
    logits: DeviceView<'_, T>,
    mut tokens: DeviceViewMut<'_, u32>,
) -> Result<()> {
    let (device, rows) = (stream.device(), tokens.len());
    let search = GREEDY.kernel::<T>(device, [], "search_parts")?;
    let join = GREEDY.kernel::<T>(device, [], "join_parts")?;
    let teams = Teams::new(device, &search, len, [len.div_ceil(BATCH), BLOCK]);
    // Long rows are cut up, if they are too few to fill a GPU.
    let is_whole = Strategy::of(device).serial || len <= 4 * BATCH * teams.size;
    let most = (2 * busy_threads(device) / (rows * teams.size)).clamp(1, BLOCK);
    let each = if is_whole {
        len
    } else {
        len.div_ceil(most).next_multiple_of(BATCH * teams.size).min(len)
    };
    check_loop_steps(device, "a row", 3 * each.div_ceil(teams.size))?;
    let parts = len.div_ceil(each);

    let mut found = (parts > 1).then(|| stream.alloc::<u64>(2 * rows * parts)).transpose()?;
    let blocks = rows.div_ceil(teams.block / teams.size);
    let outputs = (found.as_mut(), tokens.as_view_mut());
    let arguments =
        (logits.cast::<T::AsStored>()?, outputs, rows, len as u32, each as u32, teams.bits());
    // SAFETY: a team reads its part of one row, and writes its own result. Both kernels wait for earlier ones.
    unsafe {
        stream.launch(
            &search,
            Grid::blocks([blocks, parts], teams.block).starting_early(),
            arguments,
        )
    }?;
    let Some(found) = &found else { return Ok(()) };
    let teams = Teams::new(device, &join, parts, [parts, BLOCK]);
    let arguments = (found, tokens, rows, parts as u32, teams.bits());
    // SAFETY: a team reads the results of one row's parts, and writes its token.
    unsafe { stream.launch(&join, teams.grid(rows).starting_early(), arguments) }
}

/// # Safety
/// As [`greatest`].
unsafe fn draw<T: AnyFloat>(
    stream: &Stream,
    (options, seed): (&Sampling, u64),
    len: usize,
    logits: DeviceView<'_, T>,
    tokens: DeviceViewMut<'_, u32>,
) -> Result<()> {
    let (device, rows) = (stream.device(), tokens.len());
    let most = largest_block(device, 1024);
    let kernel = SAMPLE.kernel::<T>(device, [("MAX_BLOCK", most)], "draw")?;
    let wanted = if len > 2 * BATCH * BLOCK { most } else { BLOCK / 2 };
    let block = block_size(&kernel, if Strategy::of(device).serial { 1 } else { wanted });
    check_loop_steps(device, "a row", MAX_PASSES * (3 * len.div_ceil(block) + 200))?;

    let scale = (LOG2_E * f64::from(1 << 27) / options.temperature).min(f32::MAX.into());
    let top_k = if options.top_k < len { options.top_k as u32 } else { 0 };
    let top_p = ((options.top_p * 2f64.powi(64)) as u128).saturating_sub(1) as u64;
    // A live stream sets the counts to 0, as the graph would do that again at each replay.
    let counts = || device.new_stream()?.zeros::<u64>(rows);
    let mut replays = stream.is_recording().then(counts).transpose()?;
    let settings = (T::Widened::from_f64(scale), top_k, top_p, seed, options.step);
    let arguments = (logits.cast::<T::AsStored>()?, tokens, len as u32, settings, replays.as_mut());
    // SAFETY: a block reads its own row, and writes that row's token and count. It is a power of two
    // within the kernel's bound.
    unsafe { stream.launch(&kernel, Grid::blocks(rows, block), arguments) }
}
