//! What attention computes besides its tensors.

/// The settings of [`attention`](super::attention) and its gradients.
///
/// ```
/// let decoder = warpline_ops::nn::Attention::new().with_causal(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Attention {
    /// Whether a query sees no key of a later token. The queries are those of the last tokens, so
    /// the last query sees every key.
    pub causal: bool,
    /// The factor of the scores. The default is 1 over the square root of a head's size.
    pub scale: Option<f64>,
    /// Whether gradients must have the same bits in every run. That rules out cuDNN, which is
    /// faster on large problems of 16-bit floats.
    pub repeatable: bool,
}

impl Attention {
    /// Each query sees every key.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`causal`](Self::causal).
    pub fn with_causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Sets [`scale`](Self::scale).
    pub fn with_scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Sets [`repeatable`](Self::repeatable).
    pub fn with_repeatable(self, repeatable: bool) -> Self {
        Self { repeatable, ..self }
    }
}
