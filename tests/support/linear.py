"""Random layers with weights, and their results in Python's unbounded integers."""

import math

import numpy as np

import luci_interp as li
from tests.support.arithmetic import split
from tests.support.models import constant, random_array, random_type, single, tensor


class Layer:
    """Operands for one node. `axis` is the weights' filter axis."""

    def __init__(self, rng, dtype, x_shape, w_shape, axis=0, weights=None, per_channel=None):
        weights = weights or ("int8" if dtype == "int16" else dtype)
        filters = w_shape[axis]
        depth = max(math.prod(w_shape) // filters, 1)
        self.x_type = random_type(rng, dtype)
        self.x = random_array(rng, x_shape, dtype)
        self.w = random_array(rng, w_shape, weights)
        self.w_type = li.TypeInfo(weights)
        if weights not in ("float32", "float16"):
            if per_channel is None:
                per_channel = weights != "uint8" and rng.random() < 0.7
            count = filters if per_channel else 1
            lowest, highest = li.DType(weights).limits
            zeros = rng.integers(0, highest + 1, count) if lowest == 0 else None
            scales = 2 ** rng.uniform(-2, 1, count) / highest
            self.w_type = li.TypeInfo(weights, scales, zeros, axis=axis)
            if weights == "int8":
                self.w = np.maximum(self.w, -127)
        if dtype == "float32":
            self.y_type = self.b_type = self.x_type
            self.b = random_array(rng, filters, dtype)
            return
        y_type = random_type(rng, dtype)
        self.y_type = y_type.replace(scale=self.x_type.scale * depth**0.5 * 2 ** rng.uniform(-2, 2))
        scales = np.float32(self.x_type.scale) * np.array(self.w_type.scales, np.float32)
        self.b_type = li.TypeInfo("int64" if dtype == "int16" else "int32", scales, axis=0)
        reach = 2 ** (self.x_type.dtype.bits + self.w_type.dtype.bits - 3)
        self.b = rng.integers(-reach, reach, filters).astype(self.b_type.dtype.numpy)

    def operands(self, bias=True):
        x = tensor(self.x.shape, self.x_type)
        return [x, constant(self.w, self.w_type), constant(self.b, self.b_type) if bias else None]

    def model(self, operator, bias=True):
        return single(operator, self.operands(bias), [self.y_type])

    def centred(self):
        """x and the weights less their zero points, as int64."""
        zeros = np.array(self.w_type.zero_points)
        shape = [-1 if i == self.w_type.axis else 1 for i in range(self.w.ndim)]
        x = self.x.astype(np.int64) - self.x_type.zero_point
        return x, self.w.astype(np.int64) - zeros.reshape(shape)

    def finish(self, sums, rescale, short_product=False, lowest=None):
        """The stored results of `sums`, whose last axis runs over the filters."""
        products = np.array(self.w_type.scales) * self.x_type.scale
        if short_product:
            products = products.astype(np.float32).astype(np.float64)
        ratios = products / self.y_type.scale
        exact = np.frompyfunc(rescale, 2, 1)(sums.astype(object), ratios) + self.y_type.zero_point
        limits = self.y_type.dtype.limits
        lowest = limits[0] if lowest is None else lowest
        return np.clip(exact, lowest, limits[1]).astype(self.y_type.dtype.numpy)


def _split(ratio):
    mantissa, exponent = split(ratio)
    return (0, 0) if exponent < -31 else (mantissa, exponent)


def twice(value, ratio):
    mantissa, exponent = _split(ratio)
    high = (value * 2 ** max(exponent, 0) * mantissa + 2**30) >> 31
    shift = max(-exponent, 0)
    return (1 if high > 0 else -1) * ((2 * abs(high) + 2**shift) >> (shift + 1))


def wide(value, ratio):
    mantissa, exponent = _split(ratio)
    product = value * min((mantissa + 2**15) >> 16, 32767)
    return (product * 2 ** (exponent + 32) + 2**46) >> 47


def convolve(x, w, depthwise=False):
    """Stride 1 and SAME padding, for odd sizes."""
    rows, columns = w.shape[1:3]
    padded = np.pad(x, [(0, 0), (rows // 2,) * 2, (columns // 2,) * 2, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (rows, columns), (1, 2))
    if depthwise:
        return np.einsum("nhwcij,ijc->nhwc", windows, w[0])
    return np.einsum("nhwcij,fijc->nhwf", windows, w)
