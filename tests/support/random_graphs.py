"""Seeded random image networks, rich in the neighbours that lowering fuses or aliases."""

import numpy as np

import luci_interp as li
from tests.support import models
from tests.support.graphs import Nodes

_CHANNELS = [1, 3, 4, 8, 16, 17, 24, 40]
_ACTIVATIONS = ["none", "none", "relu", "relu6"]


def random_graph(seed, dtype):
    """Return a model of 3 to 12 layers, and inputs for it."""
    network = _Network(np.random.default_rng(seed), dtype)
    for _ in range(network.rng.integers(3, 13)):
        network.grow()
    x, *values = network.values
    outputs = [value for value in values[:-1] if network.rng.random() < 0.1] + values[-1:]
    return models.model(network.g, [x], outputs), [models.random_array(network.rng, x.shape, dtype)]


class _Network:
    def __init__(self, rng, dtype):
        self.rng, self.dtype, self.g = rng, dtype, Nodes()
        shape = self.pick([1, 1, 2]), *rng.integers(1, 20, 2), self.pick(_CHANNELS)
        self.values = [models.tensor(shape, self.type())]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def type(self):
        return models.random_type(self.rng, self.dtype)

    def grow(self):
        x = self.values[-1] if self.rng.random() < 0.8 else self.pick(self.values)
        layers = [self.convolution, self.depthwise, self.padded, self.residual, self.unary] * 2
        layers += [self.dense, self.pool, self.broadcast, self.join, self.move, self.mean]
        self.values.append(self.pick(layers)(x))

    def filter(self, x, shape, axis):
        """Weights and a bias that keep the results spread out."""
        count, size = shape[axis], (np.prod(shape) / shape[axis]) ** -0.5
        if self.dtype == "float32":
            weights = np.float32(self.rng.standard_normal(shape) * size)
            return weights, models.random_array(self.rng, (count,), "float32")
        if self.dtype == "uint8":
            type = li.TypeInfo("uint8", size / 100, int(self.rng.integers(120, 136)))
        else:
            type = li.TypeInfo("int8", size / self.rng.uniform(70, 140, count), axis=axis)
        wide = "int64" if self.dtype == "int16" else "int32"
        bias_type = li.TypeInfo(wide, np.array(type.scales) * x.type.scale, axis=0)
        weights = models.random_array(self.rng, shape, type).clip(-127, None)
        bias = self.rng.integers(-3000, 3000, count)
        return models.constant(weights, type), models.constant(bias, bias_type)

    def window(self, x, padding):
        size = self.pick([1, 1, 2, 3, 3, 5])
        stride = self.pick([1, 1, 2])
        padding = padding if size <= min(x.shape[1:3]) else "same"
        options = {"padding": padding, "stride_w": stride, "stride_h": stride}
        return size, options | {"activation": self.pick(_ACTIVATIONS)}

    def convolution(self, x, padding="same"):
        size, options = self.window(x, padding)
        operands = self.filter(x, (self.pick(_CHANNELS), size, size, x.shape[3]), 0)
        return self.g("CONV_2D", x, *operands, out=self.type(), **options)

    def depthwise(self, x, padding="same"):
        size, options = self.window(x, padding)
        operands = self.filter(x, (1, size, size, x.shape[3]), 3)
        return self.g("DEPTHWISE_CONV_2D", x, *operands, out=self.type(), **options)

    def dense(self, x):
        operands = self.filter(x, (self.pick(_CHANNELS), x.shape[3]), 0)
        return self.g("FULLY_CONNECTED", x, *operands, out=self.type(), keep_num_dims=True)

    def pool(self, x, padding="same"):
        size, options = self.window(x, padding)
        op = self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
        return self.g(op, x, filter_width=size, filter_height=size, **options)

    def padded(self, x):
        amounts = self.rng.integers(0, 3, (4, 2)) * [[0], [1], [1], [self.rng.random() < 0.2]]
        if self.rng.random() < 0.8:
            x = self.g("PAD", x, np.int32(amounts))
        else:
            x = self.g("PADV2", x, np.int32(amounts), models.constant(3, x.type))
        self.values.append(x)
        layer = self.pick([self.convolution, self.depthwise, self.pool])
        return layer(x, self.pick(["valid", "valid", "same"]))

    def binary(self, a, b):
        op, activation = self.pick(["ADD", "ADD", "SUB", "MUL"]), self.pick(_ACTIVATIONS)
        return self.g(op, *self.pick([(a, b), (b, a)]), out=self.type(), activation=activation)

    def residual(self, x):
        other = self.pick([value for value in self.values if value.shape == x.shape])
        if self.rng.random() < 0.6:
            operands = self.filter(x, (x.shape[3], 1, 1, x.shape[3]), 0)
            self.values.append(x := self.g("CONV_2D", x, *operands, out=self.type()))
        return self.binary(x, other)

    def broadcast(self, x):
        type, shape = self.type(), self.pick([(), x.shape[3:], (x.shape[2], 1)])
        return self.binary(x, models.constant(models.random_array(self.rng, shape, type), type))

    def unary(self, x):
        ops = ["RELU", "RELU6", "LOGISTIC", "TANH", "LEAKY_RELU", "ABS"]
        op = self.pick(ops + ["QUANTIZE"] * 2 * x.type.is_quantized)
        options = {"alpha": 0.2} if op == "LEAKY_RELU" else {}
        return self.g(op, x, out=self.type(), **options)

    def join(self, x):
        other = self.pick([value for value in self.values if value.shape == x.shape])
        type = self.pick([x.type, self.type()])
        return self.g("CONCATENATION", x, other, axis=self.pick([0, 1, 3]), out=type)

    def move(self, x):
        batch, height, width, channels = x.shape
        op, *operands = self.pick(
            [
                ("RESHAPE", [batch, width, height, channels]),
                ("TRANSPOSE", self.pick([[0, 2, 1, 3], [0, 3, 1, 2]])),
                ("SLICE", [0, height // 2, 0, 0], [-1] * 4),
                ("SLICE", [0, 0, 0, channels // 2], [-1] * 4),
            ]
        )
        return self.g(op, x, *operands)

    def mean(self, x):
        return self.binary(x, self.g("MEAN", x, [1, 2], keep_dims=True, out=self.type()))
