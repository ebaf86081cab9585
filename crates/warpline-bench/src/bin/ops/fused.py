"""The peers of fused.rs."""

import importlib
from typing import Any

from peer import Work, random, torch


def cupy() -> Any:  # noqa: ANN401
    return importlib.import_module("cupy")


def torch_map(n: int) -> Work:
    x, y = random(n), random(n)
    return lambda: torch.tanh(2 * x + y) * x


def cupy_map(n: int) -> Work:
    cp = cupy()
    x, y = cp.asarray(random(n)), cp.asarray(random(n))
    fused = cp.fuse(kernel_name="gated")(lambda x, y: cp.tanh(2 * x + y) * x)
    return lambda: fused(x, y)


def torch_sum(n: int) -> Work:
    x = random(n)
    return lambda: x.sum()


def cupy_sum(n: int) -> Work:
    x = cupy().asarray(random(n))
    return lambda: x.sum()


def torch_dot(n: int) -> Work:
    x, y = random(n), random(n)
    return lambda: x.dot(y)


def cupy_dot(n: int) -> Work:
    x, y = cupy().asarray(random(n)), cupy().asarray(random(n))
    return lambda: x.dot(y)


def torch_prefix_sum(n: int) -> Work:
    x, out = random(n), random(n)
    return lambda: torch.cumsum(x, 0, out=out)


def cupy_prefix_sum(n: int) -> Work:
    x = cupy().asarray(random(n))
    return lambda: x.cumsum()


def torch_softmax(rows: int, columns: int) -> Work:
    x, out = random(rows, columns), random(rows, columns)
    return lambda: torch.softmax(x, 1, out=out)
