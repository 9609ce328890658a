"""Models whose errors can be worked out by hand."""

import numpy as np

import luci_interp as li
from tests.support.arithmetic import round_away

FINE = li.TypeInfo("int8", 1 / 32, 0)


def doubling(types=None, names=("x", "first", "second", "third"), size=8):
    """Each layer doubles its input. `types` holds one for each name, or is None for float."""
    types = types or ["float32"] * len(names)
    g = li.GraphBuilder()
    x = g.input(names[0], (1, size), types[0])
    for name, type in zip(names[1:], types[1:], strict=True):
        x = g.add(x, x, type=type, name=name)
    return g.build([x])


def identity(size, type="float32", count=1):
    g = li.GraphBuilder()
    inputs = [g.input(f"x{i}", (1, size), type) for i in range(count)]
    return g.build([g.reshape(x, [1, size], name=f"y{i}") for i, x in enumerate(inputs)])


def rounded(values, type):
    """The real values that `type` holds in place of `values`."""
    steps = np.asarray(values, np.float64) / type.scale
    stored = round_away(steps) + type.zero_point
    return (np.clip(stored, *type.dtype.limits) - type.zero_point) * type.scale


def sqnr(reference, values):
    reference = np.asarray(reference, np.float64)
    return 10 * np.log10(np.sum(reference**2) / np.sum((reference - values) ** 2))
