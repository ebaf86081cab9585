//! The sizes of the layers of well-known networks.

/// A convolution of square images, padded so that only its stride makes them smaller.
#[derive(Clone, Copy)]
pub struct Conv {
    pub inputs: usize,
    pub side: usize,
    pub outputs: usize,
    pub window: [usize; 2],
    pub stride: usize,
    pub dilation: usize,
    pub groups: usize,
    /// Without one, a batch normalisation follows.
    pub bias: bool,
    /// Whether a ReLU follows at once.
    pub relu: bool,
}

impl Conv {
    pub const fn new(inputs: usize, side: usize, outputs: usize, window: usize) -> Self {
        let (window, bias, relu) = ([window; 2], false, false);
        Self { inputs, side, outputs, window, stride: 1, dilation: 1, groups: 1, bias, relu }
    }

    pub const fn depthwise(channels: usize, side: usize, window: usize) -> Self {
        Self { groups: channels, ..Self::new(channels, side, channels, window) }
    }

    const fn strided(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    const fn biased(self, relu: bool) -> Self {
        Self { bias: true, relu, ..self }
    }

    /// Windows that lie side by side need none.
    pub fn padding(self) -> [usize; 2] {
        self.window.map(|side| if side == self.stride { 0 } else { side / 2 * self.dilation })
    }

    pub fn result_side(self) -> usize {
        self.side.div_ceil(self.stride)
    }
}

/// Each network's name, and its different convolutions.
pub fn convolutional() -> Vec<(&'static str, Vec<Conv>)> {
    let mobile_net =
        [[1, 16, 3, 1], [6, 24, 3, 2], [6, 32, 3, 2], [6, 64, 3, 2], [6, 96, 3, 1], [6, 160, 3, 2]];
    let efficient_net = [
        [1, 16, 3, 1],
        [6, 24, 3, 2],
        [6, 40, 5, 2],
        [6, 80, 3, 2],
        [6, 112, 5, 1],
        [6, 192, 5, 2],
    ];
    let patches = [(768, 16), (1024, 14), (384, 16), (768, 32)];
    let patches = patches.map(|(width, side)| Conv::new(3, 224, width, side).strided(side));
    vec![
        ("ResNet-18", resnet_18()),
        ("ResNet-50", bottlenecks(64, 1)),
        ("ResNeXt-50", bottlenecks(128, 32)),
        ("MobileNetV2", inverted_residuals(mobile_net, false)),
        ("EfficientNet-B0", inverted_residuals(efficient_net, true)),
        ("ConvNeXt-T", conv_next()),
        ("VGG-16", vgg()),
        ("U-Net", u_net()),
        ("DeepLabV3+", deep_lab()),
        ("Inception-v3", inception()),
        ("ViT", patches.map(|it| it.biased(false)).into()),
    ]
}

const STEM: Conv = Conv::new(3, 224, 64, 7).strided(2);

fn resnet_18() -> Vec<Conv> {
    let mut layers = vec![STEM, Conv::new(64, 56, 64, 3)];
    for (width, side) in [(128, 28), (256, 14), (512, 7)] {
        layers
            .extend([3, 1].map(|window| Conv::new(width / 2, 2 * side, width, window).strided(2)));
        layers.push(Conv::new(width, side, width, 3));
    }
    layers
}

fn bottlenecks(first_width: usize, groups: usize) -> Vec<Conv> {
    let mut layers = vec![STEM];
    for stage in 0..4 {
        let (width, wide, side) = (first_width << stage, 256 << stage, 56 >> stage);
        let middle = Conv { groups, ..Conv::new(width, side, width, 3) };
        layers.extend([Conv::new(wide, side, width, 1), middle, Conv::new(width, side, wide, 1)]);
        if stage > 0 {
            layers.push(Conv { side: 2 * side, ..middle.strided(2) });
            layers.push(Conv::new(wide / 2, 2 * side, wide, 1).strided(2));
        }
    }
    layers
}

/// Each stage is its expansion, outputs, window and stride.
fn inverted_residuals(stages: [[usize; 4]; 6], squeezes: bool) -> Vec<Conv> {
    let mut layers = vec![Conv::new(3, 224, 32, 3).strided(2), Conv::new(320, 7, 1280, 1)];
    let (mut inputs, mut side) = (32, 112);
    for [expansion, outputs, window, stride] in stages {
        for stride in [stride, 1].into_iter().take(expansion) {
            let wide = inputs * expansion;
            layers.extend((expansion > 1).then_some(Conv::new(inputs, side, wide, 1)));
            layers.push(Conv::depthwise(wide, side, window).strided(stride));
            side /= stride;
            layers.extend(squeezes.then_some(Conv::new(wide, 1, inputs / 4, 1).biased(false)));
            layers.push(Conv::new(wide, side, outputs, 1));
            inputs = outputs;
        }
    }
    layers
}

fn conv_next() -> Vec<Conv> {
    let widths = (0..4).map(|stage| Conv::depthwise(96 << stage, 56 >> stage, 7));
    let halves =
        (0..3).map(|stage| Conv::new(96 << stage, 56 >> stage, 192 << stage, 2).strided(2));
    let stem = Conv::new(3, 224, 96, 4).strided(4);
    widths.chain(halves).chain([stem]).map(|it| it.biased(false)).collect()
}

fn vgg() -> Vec<Conv> {
    let stages = [(3, 224, 64), (64, 112, 128), (128, 56, 256), (256, 28, 512), (512, 14, 512)];
    let stage = |(inputs, side, width)| [inputs, width].map(|it| Conv::new(it, side, width, 3));
    stages.into_iter().flat_map(stage).map(|it| it.biased(true)).collect()
}

fn u_net() -> Vec<Conv> {
    let mut layers = vec![Conv::new(64, 256, 2, 1).biased(false)];
    for stage in 0..4 {
        let (width, side) = (64 << stage, 256 >> stage);
        let inputs = [if stage == 0 { 3 } else { width / 2 }, width, 2 * width];
        layers.extend(inputs.map(|inputs| Conv::new(inputs, side, width, 3)));
        // The way up is the transpose of this.
        layers.push(Conv::new(width, side, 2 * width, 2).strided(2).biased(false));
    }
    layers
}

fn deep_lab() -> Vec<Conv> {
    let dilated = |dilation, conv| Conv { dilation, ..conv };
    vec![
        dilated(2, Conv::new(512, 33, 512, 3)),
        dilated(12, Conv::new(2048, 33, 256, 3)),
        dilated(2, Conv::depthwise(1536, 33, 3)),
        dilated(6, Conv::depthwise(2048, 33, 3)),
        Conv::depthwise(728, 33, 3),
        Conv::new(728, 33, 728, 1),
        Conv::new(304, 129, 256, 3),
        Conv::new(256, 129, 21, 1).biased(false),
    ]
}

fn inception() -> Vec<Conv> {
    let line = |window, conv| Conv { window, ..conv };
    vec![
        Conv::new(32, 147, 64, 3),
        Conv::new(48, 35, 64, 5),
        Conv::new(96, 35, 96, 3),
        Conv::new(288, 35, 48, 1),
        line([1, 7], Conv::new(160, 17, 160, 1)),
        line([7, 1], Conv::new(160, 17, 192, 1)),
        Conv::new(768, 17, 192, 1),
        line([1, 3], Conv::new(384, 8, 384, 1)),
    ]
}

/// A network's name, and its images' channels and side, the window, the stride and the padding.
pub type Pool = (&'static str, [usize; 5]);

pub const MAX_POOLS: &[Pool] = &[
    ("ResNet", [64, 112, 3, 2, 1]),
    ("VGG-16", [64, 224, 2, 2, 0]),
    ("VGG-16", [256, 56, 2, 2, 0]),
    ("VGG-16", [512, 14, 2, 2, 0]),
    ("U-Net", [128, 128, 2, 2, 0]),
    ("AlexNet", [192, 27, 3, 2, 0]),
    ("Inception-v3", [288, 35, 3, 2, 0]),
    ("GoogLeNet", [512, 14, 3, 1, 1]),
    ("YOLOv5", [256, 20, 5, 1, 2]),
];

pub const AVERAGE_POOLS: &[Pool] = &[
    ("ResNet-50", [2048, 7, 7, 7, 0]),
    ("MobileNetV2", [1280, 7, 7, 7, 0]),
    ("EfficientNet-B0", [32, 112, 112, 112, 0]),
    ("EfficientNet-B0", [144, 56, 56, 56, 0]),
    ("EfficientNet-B0", [672, 14, 14, 14, 0]),
    ("DenseNet", [128, 56, 2, 2, 0]),
    ("DenseNet", [512, 14, 2, 2, 0]),
    ("Inception-v3", [768, 17, 3, 1, 1]),
];

/// The channels and the side of the images that have a local response normalisation.
pub const LOCAL_NORMS: &[(&str, [usize; 2])] =
    &[("AlexNet", [96, 55]), ("AlexNet", [256, 27]), ("GoogLeNet", [192, 56])];

#[derive(Clone, Copy)]
pub struct Transformer {
    pub name: &'static str,
    pub tokens: usize,
    pub width: usize,
    pub hidden: usize,
    pub heads: usize,
    /// The heads of keys and values.
    pub shared_heads: usize,
    pub classes: usize,
    /// A decoder also runs on one token of each sequence.
    pub decodes: bool,
    /// Whether it has biases and layer norms, and not RMS norms and rotary positions.
    pub is_classic: bool,
}

const fn transformer(name: &'static str, sizes: [usize; 6], kind: [bool; 2]) -> Transformer {
    let ([tokens, width, hidden, heads, shared_heads, classes], [decodes, is_classic]) =
        (sizes, kind);
    Transformer { name, tokens, width, hidden, heads, shared_heads, classes, decodes, is_classic }
}

pub const TRANSFORMERS: &[Transformer] = &[
    transformer("ViT-B", [197, 768, 3072, 12, 12, 1000], [false, true]),
    transformer("ViT-L", [257, 1024, 4096, 16, 16, 1000], [false, true]),
    transformer("BERT-base", [128, 768, 3072, 12, 12, 30522], [false, true]),
    transformer("BERT-large", [512, 1024, 4096, 16, 16, 30522], [false, true]),
    transformer("GPT-2", [1024, 768, 3072, 12, 12, 50257], [true, true]),
    transformer("SmolLM2-135M", [512, 576, 1536, 9, 3, 49152], [true, false]),
    transformer("TinyLlama", [1024, 2048, 5632, 32, 4, 32000], [true, false]),
    transformer("Llama-2-7B", [512, 4096, 11008, 32, 32, 32000], [true, false]),
];

/// The classes of a classifier, and the rows that it has for each image or sequence.
pub const CLASSIFIERS: &[(&str, [usize; 2])] = &[
    ("CIFAR-10", [10, 1]),
    ("ImageNet", [1000, 1]),
    ("Mixtral's router", [8, 2048]),
    ("SSD", [91, 8732]),
    ("BERT", [30522, 20]),
    ("GPT-2", [50257, 128]),
    ("Llama-2", [32000, 1]),
    ("Llama-3", [128_256, 16]),
];

/// PyTorch's name for the cell, and the steps, inputs, hidden size, layers and directions.
pub const RECURRENT: &[(&str, &str, [usize; 5])] = &[
    ("PTB medium", "LSTM", [35, 650, 650, 2, 1]),
    ("PTB large", "LSTM", [35, 1500, 1500, 2, 1]),
    ("GNMT", "LSTM", [50, 1024, 1024, 1, 2]),
    ("char-RNN", "LSTM", [100, 65, 128, 2, 1]),
    ("a tagger", "LSTM", [40, 300, 256, 1, 2]),
    ("DeepSpeech2", "GRU", [100, 800, 800, 1, 2]),
    ("seq2seq", "GRU", [30, 256, 512, 2, 1]),
    ("Elman", "RNN", [50, 128, 256, 1, 1]),
];
