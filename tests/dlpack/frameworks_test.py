#!/usr/bin/env python3
"""Trades tensors with NumPy and PyTorch, and compares the DNN operators with PyTorch's."""

import ctypes
import importlib.util
import os
import unittest
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p, py_object

import numpy as np

DEVICE = os.environ.get("WEIR_DEVICE", "cpu")
HAS_TORCH = DEVICE == "cuda" or importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch
    from torch.nn import functional

    torch.backends.cudnn.allow_tf32 = False

FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"
shim = ctypes.CDLL(os.path.abspath(os.environ["WEIR_SHIM"]))
python = ctypes.pythonapi
for function, result, arguments in [
    (shim.shim_error, c_char_p, []),
    (shim.shim_open, c_bool, [c_bool]),
    (shim.shim_start, c_void_p, [c_char_p, c_int, c_void_p, c_bool, c_void_p, c_void_p]),
    (shim.shim_finish, c_void_p, [c_void_p]),
    (python.PyCapsule_GetPointer, c_void_p, [py_object, c_char_p]),
    (python.PyCapsule_SetName, c_int, [py_object, c_char_p]),
    (python.PyCapsule_New, py_object, [c_void_p, c_char_p, c_void_p]),
]:
    function.restype, function.argtypes = result, arguments


class Request:
    def __init__(self, name, *operands, borrows=True, numbers=(0,) * 6, stream=None):
        capsules = [
            operand.__dlpack__(max_version=(1, 0), **self.unordered(operand))
            for operand in operands
        ]
        tensors = (c_void_p * len(capsules))(
            *(python.PyCapsule_GetPointer(c, FRESH) for c in capsules)
        )
        for capsule in capsules:
            python.PyCapsule_SetName(capsule, USED)
        self.numbers = (c_int64 * 6)(*numbers)
        self.started = shim.shim_start(
            name.encode(), len(tensors), tensors, borrows, self.numbers, stream
        )

    @staticmethod
    def unordered(operand):
        """So that only Weir orders its work after the producer's."""
        return {"stream": -1} if getattr(operand, "is_cuda", False) else {}

    def __dlpack__(self, **_):
        tensor = shim.shim_finish(self.started)
        if tensor is None:
            raise ValueError(shim.shim_error().decode())
        return python.PyCapsule_New(tensor, FRESH, None)

    def tensor(self):
        return torch.from_dlpack(self.__dlpack__())


class ShimTest(unittest.TestCase):
    device = DEVICE

    @classmethod
    def setUpClass(cls):
        assert shim.shim_open(cls.device == "cuda"), shim.shim_error()
        cls.addClassCleanup(shim.shim_close)


class NumPyTest(ShimTest):
    device = "cpu"

    def test_row_and_column_major_arrays_go_in_and_a_writable_one_comes_out(self):
        for dtype in (np.float32, np.float64):
            a = np.arange(6, dtype=dtype).reshape(2, 3)
            for borrows in (False, True):
                product = np.from_dlpack(Request("matmul", a, a.T, borrows=borrows))
                np.testing.assert_array_equal(product, a @ a.T, strict=True)
                self.assertTrue(product.flags.writeable)

    def test_small_cells_go_in_and_come_out(self):
        for dtype in (np.float16, np.int32, np.uint8):
            a = np.arange(200, 215, dtype=dtype).reshape(3, 5)
            np.testing.assert_array_equal(np.from_dlpack(Request("probe", a.T)), a.T, strict=True)

    def test_what_cannot_be_read_is_named(self):
        for array, cause in [
            (np.ones((4, 4))[::2], "contiguous"),
            (np.ones(2, np.int16), "are int16"),
        ]:
            with self.assertRaisesRegex(ValueError, cause):
                np.from_dlpack(Request("probe", array))


@unittest.skipUnless(HAS_TORCH, "PyTorch is not installed")
class PyTorchTest(ShimTest):
    @unittest.skipUnless(DEVICE == "cuda", "needs a GPU")
    def test_nothing_is_copied_and_values_are_right_while_the_stream_is_busy(self):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            x = torch.zeros(1024, 1024, device=DEVICE)
            # The first round loads the kernels, which may wait for the card.
            for value in (1, 2, 3):
                torch.cuda._sleep(2 * 10**9)
                x.fill_(value)
                request = Request("probe", x, stream=stream.cuda_stream)
                self.assertTrue(value == 1 or not stream.query())
                result = request.tensor()
                self.assertEqual(request.numbers[:2], [x.data_ptr(), result.data_ptr()])
                self.assertEqual((result.min().item(), result.max().item()), (value, value))

    def test_small_cells_go_in_and_come_out(self):
        for dtype in (torch.float16, torch.bfloat16, torch.int32, torch.uint8):
            x = torch.arange(200, 215, device=DEVICE).view(3, 5).to(dtype)
            torch.testing.assert_close(Request("probe", x).tensor(), x, rtol=0, atol=0)

    def compare(self, expected, name, *operands, numbers=(0,) * 6):
        operands = [operand.detach() for operand in operands]
        actual = Request(name, *operands, numbers=numbers).tensor().view(expected.shape)
        tolerance = 1e-4 if expected.dtype == torch.float32 else 1e-11
        bound = tolerance * expected.detach().abs().max().item()
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=bound, msg=lambda text: f"{name}: {text}"
        )

    def each_type(self):
        torch.manual_seed(1)
        for dtype in (torch.float32, torch.float64):
            yield lambda *shape, dtype=dtype: torch.randn(
                *shape, dtype=dtype, device=DEVICE, requires_grad=True
            )

    def test_convolution(self):
        for random in self.each_type():
            for stride, padding, dilation in [((1, 1), (1, 1), (1, 1)), ((2, 3), (0, 2), (2, 1))]:
                x, w = random(8, 32, 21, 18), random(16, 32, 3, 3)
                y = functional.conv2d(x, w, None, stride, padding, dilation)
                dy = random(*y.shape)
                dx, dw = torch.autograd.grad(y, (x, w), dy)
                numbers = stride + padding + dilation
                self.compare(y, "conv", x, w, numbers=numbers)
                self.compare(dx, "conv_x", x, w, dy, numbers=numbers)
                self.compare(dw, "conv_w", x, w, dy, numbers=numbers)

    def test_pooling_with_ties(self):
        for random in self.each_type():
            for name, pool in [("max", functional.max_pool2d), ("average", functional.avg_pool2d)]:
                for stride, padding, window in [((2, 2), (0, 0), (2, 2)), ((2, 1), (1, 2), (3, 4))]:
                    x = random(4, 5, 13, 10).round()
                    y = pool(x, window, stride, padding)
                    dy = random(*y.shape)
                    (dx,) = torch.autograd.grad(y, x, dy)
                    self.compare(y, name, x, numbers=stride + padding + window)
                    self.compare(dx, name + "_x", x, dy, numbers=stride + padding + window)

    def test_channel_operators(self):
        for random in self.each_type():
            x, dy = 3 * random(6, 5, 7, 9) + 10, random(6, 5, 7, 9)
            scale, bias = random(5), random(5)
            self.compare(x + bias.view(5, 1, 1), "bias_add", x, bias)
            self.compare(x * scale.view(5, 1, 1), "bias_multiply", x, scale)
            self.compare(x.sum((0, 2, 3)), "channel_sums", x)
            self.compare(torch.autograd.grad(dy.relu(), dy, x)[0], "relu_x", dy, x)

            mean, variance = random(5).detach(), random(5).detach().exp()
            operands = x, scale, bias, mean.clone(), variance.clone()
            self.compare(functional.batch_norm(x, mean, variance, scale, bias), "norm", *operands)
            y = functional.batch_norm(x, mean, variance, scale, bias, training=True)
            dx, *others = torch.autograd.grad(y, (x, scale, bias), dy)
            self.compare(y, "train", *operands)
            self.compare(torch.cat([mean, variance]), "train_running", *operands)
            self.compare(dx, "train_x", *operands, dy)
            self.compare(torch.cat(others), "train_scale_and_bias", *operands, dy)


if __name__ == "__main__":
    unittest.main()
