"""The peers of layers.rs. Each takes a shape in memory order, and whether channels are last."""

from typing import Any, TypeAlias

from peer import Work, random, torch

Tensor: TypeAlias = Any
F = torch.nn.functional


def images(shape: list[int], last: bool) -> Tensor:
    return random(*shape).permute(0, 3, 1, 2) if last else random(*shape)


def gradients(y: Tensor, inputs: list[Tensor]) -> Work:
    dy = torch.rand_like(y)
    return lambda: torch.autograd.grad(y, inputs, dy, retain_graph=True)


def max_pool2d(shape: list[int], last: bool) -> Work:
    x = images(shape, last)
    return lambda: F.max_pool2d(x, 3, 2, 1)


def max_pool2d_backward(shape: list[int], last: bool) -> Work:
    x = images(shape, last).requires_grad_()
    with torch.enable_grad():
        return gradients(F.max_pool2d(x, 3, 2, 1), [x])


def global_average(shape: list[int], last: bool) -> Work:
    x = images(shape, last)
    return lambda: F.adaptive_avg_pool2d(x, 1)


def batch_norm_training(shape: list[int], last: bool) -> Work:
    x = images(shape, last)
    norm = torch.nn.BatchNorm2d(x.shape[1], device=x.device)
    return lambda: norm(x)


def batch_norm_training_backward(shape: list[int], last: bool) -> Work:
    x = images(shape, last).requires_grad_()
    norm = torch.nn.BatchNorm2d(x.shape[1], device=x.device)
    with torch.enable_grad():
        return gradients(norm(x), [x, norm.weight, norm.bias])


def dropout(shape: list[int], last: bool) -> Work:
    x = images(shape, last)
    return lambda: F.dropout(x, 0.5)
