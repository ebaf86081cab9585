"""The peers of the sweep: each operation as a user of stock PyTorch writes it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from peer import DEVICE, Work, torch

Tensor: TypeAlias = Any
F = torch.nn.functional

# A graph cannot be captured on the default stream, and a gradient runs on its forward's stream.
STREAM = None if DEVICE == "cpu" else torch.cuda.Stream()


@contextmanager
def own_stream() -> Iterator[None]:
    if STREAM is None:
        yield
        return
    with torch.cuda.stream(STREAM):
        yield
    STREAM.synchronize()


def values(number: int, shape: list[int], scale: float, shift: float) -> Tensor:
    """What `Input::values` in row.rs gives."""
    word = (torch.arange(math.prod(shape), device=DEVICE) + 7919 * number) & 0xFFFFFFFF
    for factor in (0x2C1B3C6D, 0x297A2D39, 0x1B873593):
        word = word * factor & 0xFFFFFFFF
        word ^= word >> 15
    return (((word >> 8).float() / 2**23 - 1) * scale + shift).reshape(shape)


def labels(rows: int, classes: int) -> Tensor:
    return torch.arange(rows, device=DEVICE) * 7919 % classes


def conv2d(x: Tensor, weight: Tensor, bias: Tensor, has: list[bool], steps: list[Any]) -> Work:
    has_bias, has_relu = has

    def work() -> Tensor:
        y = F.conv2d(x, weight, bias if has_bias else None, *steps)
        return y.relu_() if has_relu else y

    return work


def batch_norm(x: Tensor, *each: Tensor, training: bool) -> Work:
    weight, bias, mean, variance = each
    return lambda: F.batch_norm(x, mean, variance, weight, bias, training)


def linear(x: Tensor, weight: Tensor, bias: Tensor, has_bias: bool) -> Work:
    return lambda: F.linear(x, weight, bias if has_bias else None)


def cross_entropy(logits: Tensor) -> Work:
    wanted = labels(*logits.shape)
    return lambda: F.cross_entropy(logits, wanted)


def attention(q: Tensor, k: Tensor, v: Tensor, dy: Tensor, causal: bool, training: bool) -> Work:
    inputs, grouped = [it.requires_grad_(training) for it in (q, k, v)], q.shape != k.shape

    def work() -> Tensor:
        with torch.set_grad_enabled(training):
            y = F.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=grouped)
            return torch.autograd.grad(y, inputs, dy)[0] if training else y

    return work


def cached_attention(q: Tensor, k: Tensor, v: Tensor, keys: Tensor, values: Tensor) -> Work:
    def work() -> Tensor:
        keys[:, :, -1:], values[:, :, -1:] = k, v
        return F.scaled_dot_product_attention(q, keys, values, enable_gqa=q.shape != k.shape)

    return work


def norm(x: Tensor, weight: Tensor, bias: Tensor, has_bias: bool) -> Work:
    if has_bias:
        return lambda: F.layer_norm(x, weight.shape, weight, bias)
    return lambda: F.rms_norm(x, weight.shape, weight, 1e-5)


def embedding(table: Tensor, rows: int) -> Work:
    indices = labels(rows, len(table))
    return lambda: F.embedding(indices, table)


def rotary(x: Tensor) -> Work:
    """As in transformers' Llama, with the sines and cosines ready."""
    tokens, half = x.shape[2], x.shape[3] // 2
    positions, pairs = (torch.arange(it, device=DEVICE).double() for it in (tokens, half))
    angles = torch.outer(positions + 1, 10000 ** (-pairs / half)).repeat(1, 2)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return lambda: x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin


def sample(logits: Tensor, how: str) -> Work:
    def top_k() -> Tensor:
        kept, tokens = logits.topk(50)
        return tokens.gather(1, kept.softmax(1).multinomial(1))

    def top_p() -> Tensor:
        chances, tokens = logits.softmax(1).sort(descending=True)
        kept = chances * (chances.cumsum(1) - chances < 0.9)
        return tokens.gather(1, kept.multinomial(1))

    ways: dict[str, Work] = {
        "greedy": lambda: logits.argmax(1),
        "all": lambda: logits.softmax(1).multinomial(1),
        "top 50": top_k,
        "top 0.9": top_p,
    }
    return ways[how]


def gemm(a: Tensor, b: Tensor, transpose: list[bool]) -> Work:
    a, b = (it.mT if flag else it for it, flag in zip((a, b), transpose, strict=True))
    return lambda: torch.matmul(a, b)


def gemv(a: Tensor, x: Tensor, transpose: bool) -> Work:
    return lambda: torch.mv(a.T if transpose else a, x)


def swap(x: Tensor, y: Tensor) -> Work:
    def work() -> Tensor:
        kept = x.clone()
        x.copy_(y)
        y.copy_(kept)
        return x

    return work


def rnn(x: Tensor, weight: Tensor, dy: Tensor, cell: str, sizes: list[int], training: bool) -> Work:
    hidden, layers, directions = sizes
    kind = getattr(torch.nn, cell)
    network = kind(x.shape[2], hidden, layers, bidirectional=directions == 2, device=DEVICE)
    parameters = list(network.train(training).parameters())
    parts = weight.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.copy_(part.view_as(parameter))
    x.requires_grad_(training)

    def work() -> Tensor:
        with torch.set_grad_enabled(training):
            y, _ = network(x)
            return torch.autograd.grad(y, [x, *parameters], dy)[0] if training else y

    return work


COMPOSED: list[Callable[..., Work]] = [
    *(conv2d, batch_norm, linear, cross_entropy, rnn, gemm, gemv, swap),
    *(attention, cached_attention, norm, embedding, rotary, sample),
]


def forward(name: str, tensors: list[Tensor], settings: dict[str, Any]) -> Work:
    """One of the functions above, or else what PyTorch has under that name."""
    for function in COMPOSED:
        if function.__name__ == name:
            return function(*tensors, **settings)
    owner = next(it for it in (F, torch, torch.linalg, torch.Tensor) if hasattr(it, name))
    return lambda: getattr(owner, name)(*tensors, **settings)


class Row:
    """A row's work, from what `Row::to_peer` in row.rs says of it. Calling it runs it."""

    def __init__(self, row: dict[str, Any]) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = row["tf32"]
        self.channels_last, dtype = row["channels_last"], getattr(torch, row["type"])
        # Nothing else can use the memory of earlier rows' graphs.
        if STREAM is not None and torch.cuda.memory_reserved() > 16 << 30:
            torch.cuda.empty_cache()
        with own_stream():
            tensors = [values(number, *it) for number, it in enumerate(row["inputs"])]
            tensors = [self.permuted(it.to(dtype), 0, 3, 1, 2) for it in tensors]
            wanted = [tensors[index].requires_grad_() for index in row["gradients"]]
            dy = tensors.pop() if wanted else None
            self.work = forward(row["function"], tensors, row["settings"])
            if wanted:
                with torch.enable_grad():
                    y = self.work()
                self.work = lambda: torch.autograd.grad(y, wanted, dy, retain_graph=True)[0]
        self.run = self.work
        # On CUDA, PyTorch 2.11 leaves the padding out of this gradient if channels are last.
        self.reference = self.work
        if row["function"] == "avg_pool2d" and wanted:
            x, gradient = tensors[0].detach().contiguous(), dy
            self.reference = lambda: torch.func.vjp(
                lambda it: F.avg_pool2d(it, **row["settings"]), x
            )[1](gradient)[0]
        # Its gradient of 5 by 5 weights is off by 5e-3 in f32.
        if row["function"] == "conv2d" and row["gradients"] == [1] and wanted[0].shape[3] == 5:
            with own_stream(), torch.enable_grad():
                doubles = [it.double() for it in tensors]
                exact = forward("conv2d", doubles, row["settings"])()
            self.reference = lambda: torch.autograd.grad(exact, doubles[1], dy)[0]

    def __call__(self) -> object:
        return self.run()

    def permuted(self, tensor: Tensor, *axes: int) -> Tensor:
        return tensor.permute(axes) if self.channels_last and tensor.dim() == 4 else tensor

    def sample(self, places: list[int]) -> list[float]:
        """Runs the work, and gives some elements of its first result."""
        with own_stream():
            result = self.permuted(self.reference(), 0, 2, 3, 1)
            return list(result.flatten()[places].double().nan_to_num().tolist())

    def record(self, calls: int) -> None:
        """From now on, a call replays a graph of this many."""
        graph = torch.cuda.CUDAGraph()
        with own_stream():
            graph.capture_begin()
            try:
                for _ in range(calls):
                    self.work()
            finally:
                graph.capture_end()
        self.run = graph.replay
