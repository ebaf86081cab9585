"""The peers of blas.rs."""

from peer import DEVICE, Work, random, torch


def torch_gemm(side: int, dtype: str, tf32: bool) -> Work:
    a, b, c = (random(side, side, dtype=getattr(torch, dtype)) for _ in range(3))
    torch.backends.cuda.matmul.allow_tf32 = tf32
    return lambda: torch.mm(a, b, out=c)


def torch_gemv(side: int, transpose: bool) -> Work:
    a, x, y = random(side, side), random(side), random(side)
    return lambda: torch.mv(a.T if transpose else a, x, out=y)


def torch_lstm(steps: int, batch: int, size: int, layers: int, training: bool) -> Work:
    torch.backends.cudnn.allow_tf32 = False
    network = torch.nn.LSTM(size, size, layers, device=DEVICE).train(training)
    x, dy = random(steps, batch, size).requires_grad_(), random(steps, batch, size)

    def work() -> object:
        with torch.set_grad_enabled(training):
            y, _ = network(x)
            return training and torch.autograd.grad(y, [x, *network.parameters()], dy)

    return work
