"""The peer of resnet.rs: ResNet-18 in PyTorch with its norms folded and, on CUDA, with cuDNN's
fused calls, their algorithms timed, under a graph."""

import functools
import importlib
from typing import Any, TypeAlias

from peer import DEVICE, Work, random, seconds, torch

Tensor: TypeAlias = Any
F = torch.nn.functional
NORM = ("running_mean", "running_var", "weight", "bias")


@functools.cache
def weights() -> dict[str, Tensor]:
    """Random weights under timm's names, scaled so that activations stay near 1."""
    torch.manual_seed(0)
    made = {"fc.weight": random(1000, 512) / 16, "fc.bias": random(1000)}

    def add(conv: str, norm: str, outputs: int, inputs: int, side: int) -> None:
        made[f"{conv}.weight"] = random(outputs, inputs, side, side) * 2 / side / inputs**0.5
        for part, middle in zip(NORM, (0, 1, 1, 0), strict=True):
            made[f"{norm}.{part}"] = middle + random(outputs) / 4

    add("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for index in range(8):
        block, outputs = f"layer{index // 2 + 1}.{index % 2}", 64 << index // 2
        add(f"{block}.conv1", f"{block}.bn1", outputs, inputs, 3)
        add(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        if inputs != outputs:
            add(f"{block}.downsample.0", f"{block}.downsample.1", outputs, inputs, 1)
        inputs = outputs
    return made


def network(images: Tensor, layout: object) -> Work:
    """A function that gives the logits."""
    stored, images = weights(), images.contiguous(memory_format=layout)

    @functools.cache
    def folded(conv: str, norm: str) -> tuple[Tensor, Tensor, list[int]]:
        mean, variance, scale, shift = (stored[f"{norm}.{part}"] for part in NORM)
        weight, bias = torch.nn.utils.fuse_conv_bn_weights(
            stored[f"{conv}.weight"], None, mean, variance, 1e-5, scale, shift
        )
        return weight.contiguous(memory_format=layout), bias, [weight.shape[-1] // 2] * 2

    def layer(x: Tensor, conv: str, norm: str, stride: int, residual: Tensor = None) -> Tensor:
        weight, bias, padding = folded(conv, norm)
        rest = (bias, [stride] * 2, padding, [1, 1], 1)
        if DEVICE == "cpu":
            sums = F.conv2d(x, weight, *rest)
            return (sums if residual is None else sums.add_(residual)).relu_()
        if residual is None:
            return torch.cudnn_convolution_relu(x, weight, *rest)
        return torch.cudnn_convolution_add_relu(x, weight, residual, 1, *rest)

    def forward() -> Tensor:
        x = F.max_pool2d(layer(images, "conv1", "bn1", 2), 3, 2, 1)
        for index in range(8):
            block, stride = f"layer{index // 2 + 1}.{index % 2}", 2 if index in (2, 4, 6) else 1
            inner = layer(x, f"{block}.conv1", f"{block}.bn1", stride)
            if stride == 2:
                weight, bias, _ = folded(f"{block}.downsample.0", f"{block}.downsample.1")
                x = F.conv2d(x, weight, bias, stride)
            x = layer(inner, f"{block}.conv2", f"{block}.bn2", 1, x)
        return F.linear(x.mean((2, 3)), stored["fc.weight"], stored["fc.bias"])

    forward()
    if DEVICE == "cpu":
        return forward
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = forward()

    # It holds `forward`, whose tensors the graph reads.
    def replay(_: Work = forward) -> Tensor:
        graph.replay()
        return logits

    return replay


def torch_best(path: str, batch: int, side: int, tf32: bool) -> Work:
    """The network in its faster layout. Saves its weights, images and logits at `path`."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = bool(tf32)
    images = random(batch, 3, side, side)
    # The tensor cores' kernels are all channels-last.
    layouts = [torch.channels_last] + ([] if tf32 else [torch.contiguous_format])
    best = min((network(images, layout) for layout in layouts), key=lambda work: seconds(work, 3))
    case = weights() | {"images": images.permute(0, 2, 3, 1).contiguous(), "logits": best()}
    importlib.import_module("safetensors.torch").save_file(case, path)
    return best
