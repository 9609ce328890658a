"""Checks of quantized results against exact real ones, where no reference kernel exists."""

import numpy as np

import luci_interp as li
from tests.support import checks


def values(stored, type):
    """What `stored` stands for, in float64. Scales per channel must be on the last axis."""
    if not type.is_quantized:
        return np.asarray(stored, np.float64)
    return (np.asarray(stored, np.float64) - type.zero_points) * type.scales


def assert_near(stored, type, exact, steps):
    """`stored` is within `steps` of the real values `exact`, as far as `type` can hold them."""
    unrounded = np.clip(exact / type.scale + type.zero_point, *type.dtype.limits)
    assert stored.shape == unrounded.shape
    np.testing.assert_allclose(stored, unrounded, rtol=0, atol=steps)


def assert_rounds(model, inputs, exact):
    """The first output is `exact` rounded, but for float32 error, and the same on every ISA."""
    type = model.outputs[0].type
    if not type.is_quantized:
        checks.assert_outputs(model, inputs, exact.astype(np.float32), atol=2e-6, rtol=2e-6)
        return
    outputs = li.run(model, inputs)
    assert_near(outputs[0], type, exact, 0.5 + 2.0 ** (type.dtype.bits - 21))
    checks.assert_outputs(model, inputs, outputs)
