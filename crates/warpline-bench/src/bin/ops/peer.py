"""Prepares and times the peers' work, for peer.rs. The argument names the device."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")

DEVICE = sys.argv[1]

Work = Callable[[], object]


def random(*shape: int, dtype: object = None) -> Any:  # noqa: ANN401
    """A tensor of values in [-1, 1) on the device."""
    return torch.empty(shape, device=DEVICE).uniform_(-1, 1).to(dtype or torch.float32)


def seconds(work: Work, calls: int) -> float:
    """The mean time of a call, after one that is not timed. CuPy and PyTorch share a stream."""
    work()
    if DEVICE == "cpu":
        began = time.perf_counter()
        for _ in range(calls):
            work()
        return (time.perf_counter() - began) / calls
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(calls):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def answer_to(request: list[Any], number: int, prepared: dict[int, Work]) -> object:
    match request:
        case ["prepare", expression]:
            group = expression.partition(".")[0]
            names = {group: importlib.import_module(group), "true": True, "false": False}
            prepared[number] = eval(expression, names)
        case ["time", key, calls]:
            return seconds(prepared[key], calls)
        case ["call", key, method, argument]:
            return getattr(prepared[key], method)(argument)
        case ["drop", key]:
            del prepared[key]
    return number


def serve() -> None:
    # What libraries print must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_grad_enabled(False)
    if DEVICE != "cpu":
        torch.cuda.set_device(DEVICE)
    prepared: dict[int, Work] = {}
    for number, line in enumerate(sys.stdin):
        try:
            answer = answer_to(json.loads(line), number, prepared)
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
