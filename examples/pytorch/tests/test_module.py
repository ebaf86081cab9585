"""The module against NumPy, PyTorch and CuPy, as far as they are installed."""

import importlib
import os
import subprocess
import sys
import unittest
import weakref

import warpline_pytorch
from warpline_pytorch import Buffer, affine_

# Adding 1 this often is exact in float32, and takes a GPU some 20 ms.
STEPS = 8_000_000
SLEEP_CYCLES = 100_000_000


def need(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise unittest.SkipTest(f"SKIPPED: needs {name}") from None


def need_cuda(name):
    if not need("torch").cuda.is_available():
        assert "cuda" not in os.environ.get("WARPLINE_REQUIRE", "")
        raise unittest.SkipTest("SKIPPED: needs CUDA")
    return need(name)


class Older:
    """Speaks the protocol as it was before DLPack 1.0."""

    def __init__(self, inner):
        self.inner = inner
        self.__dlpack_device__ = inner.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


class NumPy(unittest.TestCase):
    def setUp(self):
        self.np = need("numpy")

    def test_a_slice_is_changed_in_place_through_either_struct(self):
        for wrap in (lambda x: x, Older):
            x = self.np.arange(6, dtype="f4").reshape(3, 2)
            affine_(wrap(x[1:]), 2, 1)
            self.assertEqual(x.tolist(), [[0, 1], [5, 7], [9, 11]])

    def test_the_array_is_given_back(self):
        x = self.np.ones(3, "f4")
        alive = weakref.ref(x)
        affine_(x, 1, 1)
        del x
        self.assertIsNone(alive())

    def test_what_does_not_fit_is_refused_with_the_cause(self):
        ones = self.np.ones((2, 3), "f4")
        cases = [
            (ones.astype("f8"), "holds float64"),
            (ones.astype("c8"), "holds complex64"),
            (ones.astype(bool), "holds bool"),
            (ones.T, "contiguous"),
            (ones[0, ::-1], "contiguous"),
            (self.np.frombuffer(bytes(8), "f4"), "read-only"),
        ]
        for x, cause in cases:
            self.assertRaisesRegex(RuntimeError, cause, affine_, x, 2, 1)

    def test_a_buffer_is_shared_and_outlived(self):
        buffer = Buffer("cpu", 3)
        buffer.affine_(1, 1, 1_000_000)
        x, older = self.np.from_dlpack(buffer), self.np.from_dlpack(Older(buffer))
        self.assertEqual(x.tolist(), [1e6] * 3)
        x[1] = 5
        self.assertEqual(buffer.tolist(), [1e6, 5, 1e6])
        buffer.__dlpack__()
        del buffer, x
        self.assertEqual(Buffer("cpu", 3).tolist(), [0] * 3)
        self.assertEqual(older.tolist(), [1e6, 5, 1e6])


class PyTorchOnTheCpu(unittest.TestCase):
    def test_memory_is_shared_both_ways(self):
        torch = need("torch")
        x = torch.arange(3.0)
        affine_(x, 2, 1)
        self.assertEqual(x.tolist(), [1, 3, 5])
        buffer = Buffer("cpu", 3)
        torch.from_dlpack(buffer).copy_(x)
        self.assertEqual(buffer.tolist(), [1, 3, 5])


class PyTorchOnCuda(unittest.TestCase):
    """Each side is slow in turn, so the other would overtake it if it were not made to wait."""

    def setUp(self):
        self.torch = torch = need_cuda("torch")
        self.streams = [torch.cuda.default_stream(), torch.cuda.Stream()]
        # Loading a kernel or allocating may wait for the whole GPU, which would hide a race.
        for stream in self.streams:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(1)
                affine_(torch.zeros(4, device="cuda").fill_(1).clone(), 1, 1)
        torch.cuda.synchronize()

    def each_stream(self):
        for stream in self.streams:
            with self.torch.cuda.stream(stream):
                yield stream.cuda_stream

    def test_the_kernel_runs_between_pytorchs_earlier_and_later_work(self):
        for stream in self.each_stream():
            x = self.torch.zeros(4, device="cuda")
            self.torch.cuda._sleep(SLEEP_CYCLES)
            x.fill_(3)
            affine_(x[1:], 1, 1, STEPS, stream=stream)
            self.assertFalse(self.torch.cuda.current_stream().query(), "the host waited")
            self.assertEqual(x.clone().tolist(), [3] + [3 + STEPS] * 3)

    def test_without_the_hand_over_pytorch_does_overtake(self):
        for _ in self.each_stream():
            x = self.torch.zeros(4, device="cuda")
            affine_(x, 1, 1, STEPS, stream=-1)
            early = x.clone()
            self.torch.cuda.synchronize()
            self.assertEqual((early.tolist(), x.tolist()), ([0] * 4, [STEPS] * 4))

    def test_a_buffer_goes_to_pytorch_and_comes_back_in_order(self):
        for stream in self.each_stream():
            buffer = Buffer("cuda:0", 4)
            buffer.affine_(1, 1, STEPS)
            x = self.torch.from_dlpack(buffer)
            seen = x.clone()
            self.torch.cuda._sleep(SLEEP_CYCLES)
            x.fill_(7)
            self.assertEqual(buffer.tolist(stream), [7] * 4)
            self.assertEqual(seen.tolist(), [STEPS] * 4)

    def test_a_buffer_is_not_reused_while_pytorch_still_reads_it(self):
        for _ in self.each_stream():
            buffer = Buffer("cuda:0", 4)
            buffer.affine_(1, 5)
            x = self.torch.from_dlpack(buffer)
            self.torch.cuda._sleep(SLEEP_CYCLES)
            seen = x.clone()
            del buffer, x
            others = [Buffer("cuda:0", 4) for _ in range(16)]
            self.assertEqual(seen.tolist(), [5] * 4)
            del others

    def test_a_tensor_is_not_reused_while_the_kernel_still_writes_it(self):
        affine_(self.torch.zeros(4, device="cuda"), 1, 1, STEPS, stream=-1)
        other = self.torch.zeros(4, device="cuda")
        self.torch.cuda.synchronize()
        self.assertEqual(other.tolist(), [0] * 4)

    def test_python_exits_cleanly_with_a_tensor_still_lent(self):
        code = "import torch, warpline_pytorch as w\n"
        code += f"w.affine_(torch.zeros(4, device='cuda'), 1, 1, {STEPS})"
        folder = os.path.dirname(warpline_pytorch.__file__)
        subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)


class CuPy(unittest.TestCase):
    def test_memory_is_shared_both_ways(self):
        cupy = need_cuda("cupy")
        x = cupy.asarray([0.0, 1, 2], dtype="f4")
        affine_(x, 1, 1, STEPS)
        self.assertEqual(x.tolist(), [STEPS, STEPS + 1, STEPS + 2])
        buffer = Buffer("cuda:0", 3)
        buffer.affine_(1, 1, STEPS)
        self.assertEqual(cupy.from_dlpack(buffer).tolist(), [STEPS] * 3)


if __name__ == "__main__":
    unittest.main(verbosity=2)
