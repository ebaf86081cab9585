"""The peers of language.rs: GPT-2 with a static cache in PyTorch and in NumPy, and attention.

The work of a model writes `steps` tokens after its prompt. Each model also reads that prompt with
its step, so the logits that it saves for comparison come from the code that is timed.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from peer import DEVICE, Work, random, seconds, torch

np: Any = importlib.import_module("numpy")

Tensor: TypeAlias = Any
Attend: TypeAlias = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
F = torch.nn.functional
VOCABULARY, CONTEXT, WIDTH, HEADS, SIZE = 50257, 1024, 768, 12, 64


def checkpoint(layers: int, prompt: int, dtype: object) -> dict[str, Tensor]:
    """Random weights under transformers' names, scaled to keep activations near 1, and a prompt."""
    torch.manual_seed(0)
    made = {"wte.weight": random(VOCABULARY, WIDTH) / 8, "wpe.weight": random(CONTEXT, WIDTH) / 8}
    sides = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for index in range(layers):
        for name, (inputs, outputs) in sides.items():
            weight = random(inputs * WIDTH, outputs * WIDTH) * 2 / (inputs * WIDTH) ** 0.5
            made[f"h.{index}.{name}.weight"] = weight
            made[f"h.{index}.{name}.bias"] = random(outputs * WIDTH) / 8
    for name in ["ln_f", *(f"h.{index}.ln_{it}" for index in range(layers) for it in (1, 2))]:
        made[f"{name}.weight"], made[f"{name}.bias"] = 1 + random(WIDTH) / 8, random(WIDTH) / 8
    made = {name: values.to(dtype) for name, values in made.items()}
    return made | {"prompt": torch.randint(VOCABULARY, (prompt,), device=DEVICE)}


def save(path: str, stored: dict[str, Tensor], logits: Tensor) -> None:
    case = stored | {"logits": torch.as_tensor(logits).float()}
    importlib.import_module("safetensors.torch").save_file(case, path)


def fastest(candidates: dict[str, Work]) -> str:
    times = {name: min(seconds(it, 2) for _ in range(3)) for name, it in candidates.items()}
    print("; ".join(f"{name}: {it * 1e3:.3f} ms" for name, it in times.items()), file=sys.stderr)
    return min(times, key=times.__getitem__)


def fused_attention(q: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, keys, values, mask)


def summed_attention(q: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """As sums, which the compiler can fuse with their neighbours."""
    scores = (q.float() * keys).sum(-1).unsqueeze(2) * SIZE**-0.5 + mask
    return (scores.softmax(-1).transpose(2, 3) * values).sum(2).to(q.dtype)


class TorchModel:
    """One CUDA graph for each step. The token and the position never leave the device."""

    def __init__(
        self, layers: int, prompt: int, steps: int, attend: Attend, options: dict[str, bool] | None
    ) -> None:
        self.layers, self.steps, self.attend = layers, steps, attend
        self.stored = checkpoint(layers, prompt, torch.bfloat16)
        self.weights = {
            name: values.T.contiguous() if ".c_" in name and values.dim() == 2 else values
            for name, values in self.stored.items()
        }
        empty = self.weights["wte.weight"].new_zeros
        self.caches = [empty(1, HEADS, prompt + steps, SIZE) for _ in range(2 * layers)]
        self.places = torch.arange(prompt + steps, device=DEVICE).view(1, 1, 1, -1)
        self.token, self.position = (self.places.new_zeros(1) for _ in range(2))
        for state in [*self.caches, self.token, self.position]:
            torch._dynamo.mark_static_address(state)

        step = self.step
        if options is not None:
            torch.compiler.reset()
            step = torch.compile(step, fullgraph=True, dynamic=False, options=options)
        for _ in range(3):
            step()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            logits = step()
        self.position.zero_()
        for token in self.stored["prompt"]:
            self.token.copy_(token)
            self.graph.replay()
        self.logits = logits.clone()

    def step(self) -> Tensor:
        def norm(x: Tensor, name: str) -> Tensor:
            return F.layer_norm(x, [WIDTH], weights[f"{name}.weight"], weights[f"{name}.bias"])

        def linear(x: Tensor, name: str) -> Tensor:
            weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            # The compiler turns a product into a sum of its own only if that has no bias.
            is_apart = torch.compiler.is_compiling()
            return F.linear(x, weight) + bias if is_apart else F.linear(x, weight, bias)

        weights, position = self.weights, self.position
        x = weights["wte.weight"][self.token] + weights["wpe.weight"][position]
        mask = torch.where(self.places <= position, 0.0, -torch.inf).to(x.dtype)
        for index in range(self.layers):
            at, keys, values = f"h.{index}", self.caches[2 * index], self.caches[2 * index + 1]
            q, k, v = linear(norm(x, f"{at}.ln_1"), f"{at}.attn.c_attn").view(3, 1, HEADS, 1, SIZE)
            keys.index_copy_(2, position, k)
            values.index_copy_(2, position, v)
            x = x + linear(self.attend(q, keys, values, mask).view(1, WIDTH), f"{at}.attn.c_proj")
            inner = F.gelu(linear(norm(x, f"{at}.ln_2"), f"{at}.mlp.c_fc"), approximate="tanh")
            x = x + linear(inner, f"{at}.mlp.c_proj")
        logits = F.linear(norm(x, "ln_f"), weights["wte.weight"])
        self.token.copy_(logits.argmax(-1))
        position.add_(1)
        return logits

    def __call__(self) -> None:
        self.position.fill_(len(self.stored["prompt"]))
        for _ in range(self.steps):
            self.graph.replay()


def torch_plain(layers: int, prompt: int, steps: int) -> Work:
    return TorchModel(layers, prompt, steps, fused_attention, None)


def torch_compiled(layers: int, prompt: int, steps: int, path: str) -> Work:
    """The fastest of three settings. With tuning, the compiler also writes the products."""
    tuned = {"coordinate_descent_tuning": True}
    models = {
        "default": TorchModel(layers, prompt, steps, fused_attention, {}),
        "tuned": TorchModel(layers, prompt, steps, fused_attention, tuned),
        "tuned, attention as sums": TorchModel(layers, prompt, steps, summed_attention, tuned),
    }
    best = models[fastest({**models})]
    save(path, best.stored, best.logits)
    return best


def numpy_plain(layers: int, prompt: int, steps: int, path: str) -> Work:
    stored = checkpoint(layers, prompt, torch.float32)
    # NumPy's own arrays have huge pages. As on our side, a matrix is [outputs, inputs].
    weights = {
        name: (values.numpy().T if ".c_" in name else values.numpy()).copy()
        for name, values in stored.items()
    }
    caches = np.zeros((layers, 2, HEADS, prompt + steps, SIZE), np.float32)

    def norm(x: Tensor, name: str) -> Tensor:
        x = x - x.mean()
        return (
            x / np.sqrt(x @ x / WIDTH + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]
        )

    def linear(x: Tensor, name: str) -> Tensor:
        return weights[f"{name}.weight"] @ x + weights[f"{name}.bias"]

    def step(token: int, position: int) -> Tensor:
        x = weights["wte.weight"][token] + weights["wpe.weight"][position]
        for index, cache in enumerate(caches):
            at = f"h.{index}"
            new = linear(norm(x, f"{at}.ln_1"), f"{at}.attn.c_attn").reshape(3, HEADS, SIZE)
            cache[:, :, position] = new[1:]
            keys, values = cache[:, :, : position + 1]
            scores = (keys @ new[0, :, :, None])[..., 0] * SIZE**-0.5
            shares = np.exp(scores - scores.max(1, keepdims=True))
            mixed = (shares / shares.sum(1, keepdims=True))[:, None] @ values
            x = x + linear(mixed.ravel(), f"{at}.attn.c_proj")
            y = linear(norm(x, f"{at}.ln_2"), f"{at}.mlp.c_fc")
            y = 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y * y * y)))
            x = x + linear(y, f"{at}.mlp.c_proj")
        return weights["wte.weight"] @ norm(x, "ln_f")

    for position, token in enumerate(weights["prompt"]):
        logits = step(token, position)
    save(path, stored, logits)

    def work() -> None:
        token = logits.argmax()
        for position in range(prompt, prompt + steps):
            token = step(token, position).argmax()

    return work


def torch_attention(shape: list[int], causal: bool) -> Work:
    """The fastest back end that takes it."""
    attention = importlib.import_module("torch.nn.attention")
    q, k, v = (random(*shape, dtype=torch.bfloat16) for _ in range(3))

    def work(name: str) -> Tensor:
        with attention.sdpa_kernel(getattr(attention.SDPBackend, name)):
            return F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal))

    candidates: dict[str, Work] = {}
    for name in ("CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION"):
        try:
            work(name)
            candidates[name] = functools.partial(work, name)
        except RuntimeError as refusal:
            print(f"{name}: {refusal}", file=sys.stderr)
    return candidates[fastest(candidates)]
