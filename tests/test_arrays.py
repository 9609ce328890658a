import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import luci_interp as li
from tests.support import arithmetic, checks
from tests.support.checks import misaligned
from tests.support.models import random_array, random_type

NARROW = ["int8", "uint8", "int16"]
STORED = [*NARROW, "int32"]
INT8 = li.TypeInfo("int8", 0.5, 3)
UINT8 = li.TypeInfo("uint8", 0.75, 128)


def some_type(rng, dtype):
    if dtype in NARROW:
        return random_type(rng, dtype)
    lowest, highest = li.DType(dtype).limits
    zero_point = int(rng.choice([0, rng.integers(max(lowest, -99), min(highest, 99))]))
    return li.TypeInfo(dtype, 2 ** rng.uniform(-16, -2), zero_point)


def some_values(rng, dtype):
    if dtype in NARROW:
        return arithmetic.every_value(dtype)
    sizes = rng.integers(-(2**31), 2**31, 2000) >> rng.integers(0, 31, 2000)
    return np.array([-(2**31), 2**31 - 1, *sizes], np.int32)


def assert_identical(found, expected):
    checks.assert_same([found], [np.asarray(expected)])


def near_ties(type):
    steps = np.arange(-(2 ** min(type.dtype.bits, 16)), 2 ** min(type.dtype.bits, 16)) + 0.5
    ties = (steps * type.scale).astype(np.float32)
    return (ties.view(np.int32)[:, None] + np.arange(-5, 6, dtype=np.int32)).view(np.float32)


@pytest.mark.parametrize("dtype", [*STORED, "int4", "uint4", "uint16"])
def test_quantize_is_exact_on_ties_and_their_neighbours(rng, dtype):
    for _ in range(60 if li.DType(dtype).bits <= 8 else 1):
        type = some_type(rng, dtype)
        x = near_ties(type)
        expected = arithmetic.quantized(x, type)
        for isa in li.available_isas():
            assert_identical(li.quantize(x, type, isa=isa), expected)


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.parametrize("scale", [1e-45, 1e-38, 2**-40, 0.1, 1, 2 - 2**-23, 2**40, 3e38])
def test_quantize_any_bit_pattern(rng, isa, dtype, scale):
    type = li.TypeInfo(dtype, scale, 0 if dtype == "int16" else 7)
    x = rng.integers(0, 2**32, 4000, np.uint32).view(np.float32)
    assert_identical(li.quantize(x, type, isa=isa), arithmetic.quantized(x, type))
    lowest, highest = type.dtype.limits
    special = li.quantize([np.inf, -np.inf, np.nan, -np.nan, -0.0], type, isa=isa)
    assert special.tolist() == [highest, lowest, *[type.zero_point] * 3]


def test_quantize_sends_ties_away_from_zero():
    x = [0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997]
    assert li.quantize(x, li.TypeInfo("int8", 1)).tolist() == [1, 2, 3, -1, -3, 0]


@pytest.mark.parametrize(("source", "target"), list(itertools.product(STORED, STORED)))
@pytest.mark.parametrize("rounding", ["twice", "upward", "tonearest"])
def test_requantize_every_stored_value(rng, source, target, rounding):
    x = some_values(rng, source)
    for ratio in (None, None, 0.25, 1, 3, 1e-10, 3e-10, 1e5, 1e12):
        a, b = some_type(rng, source), some_type(rng, target)
        b = b.replace(scale=a.scale / ratio) if ratio else b
        values = x[:: 1 + x.size // 3000] if ratio and not 1e-5 < ratio < 10 else x
        steps = arithmetic.rescale(arithmetic.centred(values, a), a.scale / b.scale, rounding)
        for isa in li.available_isas():
            found = li.requantize(values, a, b, rounding=rounding, isa=isa)
            assert_identical(found, arithmetic.stored(steps, b))


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("twice", [1, 2, 3, -3]), ("upward", [0, 1, 3, -2]), ("tonearest", [0, 1, 3, -3])],
)
def test_the_three_roundings(rounding, expected):
    source, target = li.TypeInfo("int8", 1), li.TypeInfo("int8", 4)
    assert li.requantize([1, 5, 10, -10], source, target, rounding=rounding).tolist() == expected


@pytest.mark.parametrize("dtype", STORED)
def test_dequantize_every_stored_value(rng, isa, dtype):
    x, type = some_values(rng, dtype), some_type(rng, dtype)
    assert_identical(li.dequantize(x, type, isa=isa), arithmetic.real(x, type))


def test_dequantize_every_float16(isa):
    x = arithmetic.every_value("uint16").view(np.float16)
    found = li.dequantize(x, li.TypeInfo("float16"), isa=isa)
    assert_identical(found, x.astype(np.float32))
    assert_array_equal(np.signbit(found), np.signbit(x))


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 1100, 3), (70, 2, 130)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_channel_has_its_own_parameters(rng, isa, dtype, shape, axis):
    scales = 2 ** rng.uniform(-7, -3, shape[axis])
    type = li.TypeInfo(dtype, scales, rng.integers(0, 100, shape[axis]), axis=axis)
    steps = np.expand_dims(np.float32(scales), [i for i in range(3) if i != axis % 3])
    zeros = np.reshape(type.zero_points, steps.shape)
    x = random_array(rng, shape, "float32")
    q = li.quantize(x, type, isa=isa)
    expected = np.clip(arithmetic.round_away(x / steps) + zeros, *type.dtype.limits)
    assert_identical(q, expected.astype(dtype))
    assert_identical(li.dequantize(q, type, isa=isa), np.float32((q - zeros) * steps))
    narrowed = li.requantize(q, type, INT8, isa=isa)
    widened = li.requantize(narrowed, INT8, type, rounding="upward", isa=isa)
    for channel in (0, 1, shape[axis] - 1):
        own = li.TypeInfo(dtype, scales[channel], type.zero_points[channel])
        before, middle, after = (a.take(channel, axis) for a in (q, narrowed, widened))
        down = arithmetic.rescale(arithmetic.centred(before, own), own.scale / INT8.scale)
        up = arithmetic.rescale(arithmetic.centred(middle, INT8), INT8.scale / own.scale, "upward")
        assert_identical(middle, arithmetic.stored(down, INT8))
        assert_identical(after, arithmetic.stored(up, own))


def test_the_two_types_may_run_along_different_axes():
    source, target = li.TypeInfo("int32", [1, 2], axis=0), li.TypeInfo("int8", [1, 2, 4], axis=1)
    assert li.requantize([[8] * 3] * 2, source, target).tolist() == [[8, 4, 2], [16, 8, 4]]


def conversions(rng, shape):
    """Each function, with an input and the result that it must give."""
    x, q = 40 * random_array(rng, shape, "float32"), random_array(rng, shape, "int8")
    steps = arithmetic.rescale(arithmetic.centred(q, INT8), INT8.scale / UINT8.scale)
    yield (lambda x, **kw: li.quantize(x, INT8, **kw)), x, arithmetic.quantized(x, INT8)
    yield (lambda x, **kw: li.requantize(x, INT8, UINT8, **kw)), q, arithmetic.stored(steps, UINT8)
    yield (lambda x, **kw: li.dequantize(x, INT8, **kw)), q, arithmetic.real(q, INT8)


@pytest.mark.parametrize("size", [0, 1, 15, 16, 17, 63, 64, 65, 129, 4096, 4097, 4163, 2**21 + 5])
def test_nothing_outside_the_arrays_is_touched(rng, isa, size):
    for function, x, expected in conversions(rng, (size,)):
        out = checks.guarded(np.ones(size + 1, expected.dtype))
        assert function(checks.guarded(x), out=out[1:], isa=isa, threads=2).base is out.base
        assert_identical(out[1:], expected)
        assert out[0] == 1


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        misaligned,
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.copy().view(np.recarray),
    ],
)
def test_any_layout_of_input_and_output(rng, layout):
    for function, x, expected in conversions(rng, (5, 33)):
        assert_identical(function(layout(x)), expected)
        for given in (x, layout(x)):
            out = layout(np.zeros_like(expected))
            assert function(given, out=out) is out
            assert_array_equal(out, expected)


def test_out_may_overlap_the_input(rng):
    for function, x, expected in conversions(rng, (5000,)):
        memory = np.zeros(30000, np.uint8)
        given, out = memory[: x.nbytes].view(x.dtype), memory[8:][: expected.nbytes]
        given[:] = x
        assert_identical(function(given, out=out.view(expected.dtype)), expected)


def test_scalars_lists_and_other_real_dtypes():
    assert_identical(li.quantize(1.0, INT8), np.int8(5))
    assert_identical(li.dequantize(np.int8(5), INT8), np.float32(1))
    assert_identical(li.quantize(np.array([[1, 1e300]]), INT8), np.int8([[5, 127]]))
    assert_identical(li.quantize(np.arange(2), INT8), np.int8([3, 5]))
    assert_identical(li.dequantize([], INT8), np.float32([]))


def test_threads_may_share_a_conversion(rng):
    arrays = [random_array(rng, (5000,), "float32") for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(arrays, pool.map(lambda x: li.quantize(x, INT8), arrays), strict=True):
            assert_identical(found, arithmetic.quantized(x, INT8))


def test_only_int16_to_int32_takes_an_int16_zero_point():
    offset = li.TypeInfo("int16", 1, -5)
    assert li.requantize([7], offset, li.TypeInfo("int32", 0.5, 1)).tolist() == [25]
    for call in (
        lambda: li.quantize([1.0], offset),
        lambda: li.dequantize([1], offset),
        lambda: li.requantize([1], offset, INT8),
        lambda: li.requantize([1], li.TypeInfo("int32", 1), offset),
    ):
        with pytest.raises(li.QuantizationError, match="int16 zero point must be 0, but is -5"):
            call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: li.quantize([1.0], "int8"), "takes a TypeInfo"),
        (lambda: li.quantize([1.0], [0.5, 3]), "takes a TypeInfo"),
        (lambda: li.quantize([1.0], li.TypeInfo("int8")), "with a scale"),
        (lambda: li.dequantize([1.0], li.TypeInfo("float32")), "with a scale"),
        (lambda: li.requantize([1.0], li.TypeInfo("float32"), INT8), "with a scale"),
        (lambda: li.dequantize([1], li.TypeInfo("uint64", 1)), "not supported"),
        (lambda: li.quantize([1j], INT8), "real numbers"),
        (lambda: li.quantize("one", INT8), "real numbers"),
        (lambda: li.quantize([[1.0], []], INT8), "not an array"),
        (lambda: li.dequantize(np.uint8([1]), INT8), "dtype uint8"),
        (lambda: li.dequantize([1.0], INT8), "dtype float64"),
        (lambda: li.dequantize([300], INT8), "do not fit int8"),
        (lambda: li.quantize([1.0] * 3, li.TypeInfo("int8", [1, 2], axis=0)), "2 scales"),
        (lambda: li.quantize([1.0] * 2, li.TypeInfo("int8", [1, 2], axis=1)), "axis 1"),
        (lambda: li.requantize([1], INT8, UINT8, rounding="even"), "rounding"),
        (lambda: li.quantize([1.0], INT8, isa="mmx"), "isa 'mmx'"),
        (lambda: li.quantize([1.0], INT8, threads=0), "threads"),
        (lambda: li.quantize([1.0], INT8, out=[0]), "NumPy array"),
        (lambda: li.quantize([1.0], INT8, out=np.frombuffer(b"a", np.int8)), "written"),
        (lambda: li.quantize([1.0], INT8, out=np.zeros(1, np.uint8)), "dtype uint8"),
        (lambda: li.quantize([1.0], INT8, out=np.zeros((1, 1), np.int8)), r"shape \(1, 1\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(li.LuciError, match=message):
        call()
