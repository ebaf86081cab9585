"""The peers of fused.rs."""

from peer import Work, random


def torch_copy(n: int) -> Work:
    x, out = random(n), random(n)
    return lambda: out.copy_(x)
