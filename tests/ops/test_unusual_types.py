"""Types that few models use, and that TFLite's kernels take all the same."""

import numpy as np
import pytest

import luci_interp as li
from tests.support.checks import assert_matches_oracle, assert_outputs
from tests.support.operands import QUANTIZED, Call, Fed, random

WINDOW = {"filter_width": 2, "filter_height": 3, "padding": "same"}
WITHOUT_SCALES = {
    "MAX_POOL_2D": ([], WINDOW),
    "AVERAGE_POOL_2D": ([], WINDOW),
    "RESIZE_BILINEAR": ([[7, 9]], {}),
    "REDUCE_MAX": ([[1]], {}),
    "REDUCE_MIN": ([[1, 2]], {}),
}


@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("name", WITHOUT_SCALES)
def test_narrow_integers_without_a_scale(rng, name, dtype):
    operands, options = WITHOUT_SCALES[name]
    Call(
        name, random(rng, (2, 3, 5, 17), li.TypeInfo(dtype)), *operands, **options
    ).matches_oracle()


@pytest.mark.parametrize("name", [*WITHOUT_SCALES, "SUM", "CUMSUM"])
def test_one_scale_each_or_none_at_all(rng, name):
    operands, options = WITHOUT_SCALES.get(name, ([3], {}))
    x = random(rng, (2, 3, 5, 2), li.TypeInfo("int8", [1, 2], axis=3))
    with pytest.raises(li.UnsupportedError, match="one scale or none"):
        Call(name, x, *operands, **options)
    with pytest.raises(li.QuantizationError, match="a scale each, or none"):
        Call(name, Fed(x.array, "int8"), *operands, out=li.TypeInfo("int8", 2), **options)


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_arithmetic_on_narrow_integers_without_a_scale_saturates(dtype):
    highest = li.DType(dtype).limits[1]
    x = Fed([[3, 5, 7], [highest, highest - 3, 3]], dtype)
    Call("SUM", x, 1).gives([15, highest])
    Call("MEAN", x, 1).gives([5, round(2 * highest / 3)])
    Call("REDUCE_PROD", x, 1).gives([105, highest])
    Call("CUMSUM", x, 1).gives([[3, 8, 15], [highest] * 3])
    Call("SCATTER_ND", [[1], [1]], x, [2, 3]).gives([[0, 0, 0], [highest, highest, 10]])


@pytest.mark.parametrize("name", ["REDUCE_MAX", "REDUCE_MIN"])
def test_extremes_of_truth_values(rng, name):
    Call(name, random(rng, (20, 2), "bool"), [1]).matches_oracle()


def test_complex_products_and_borders():
    x = np.complex64([[1 + 2j, -3j, 0.5], [4, 1 - 1j, -2 + 1j]])
    g = li.GraphBuilder()
    a = g.input("a", x.shape, "complex64")
    assert_matches_oracle(g.build([g.mul(a, a), g.mul(a, [2j, 1, 3 - 1j]), g.mul(0.5, a)]), x)
    padded = np.pad(x, [(1, 0), (0, 2)], constant_values=7 - 2j)
    assert_outputs(g.build(g.padv2(a, [(1, 0), (0, 2)], 7 - 2j)), x, padded)
