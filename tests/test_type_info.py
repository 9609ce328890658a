import copy
import pickle

import numpy as np
import pytest

import luci_interp as li
from luci_interp import TypeInfo


def test_one_scale():
    type = TypeInfo(np.int8, 0.1, 3)
    assert (type.dtype, type.zero_point, type.zero_points, type.axis) == ("int8", 3, (3,), None)
    assert type.scales == (type.scale,) == (float(np.float32(0.1)),)
    assert type.sparsity is None
    assert repr(type) == "TypeInfo('int8', scale=0.1, zero_point=3)"


@pytest.mark.parametrize(
    ("given", "kept"), [(None, (0, 0)), ([], (0, 0)), (4, (4, 4)), (np.uint8([1, 2]), (1, 2))]
)
def test_a_scale_for_each_channel(given, kept):
    type = TypeInfo("uint8", np.array([0.5, 2]), given, axis=-1)
    assert (type.scales, type.zero_points, type.axis) == ((0.5, 2), kept, -1)
    assert (type.scale, type.zero_point) == (0.5, kept[0])


@pytest.mark.parametrize("dtype", ["int8", "float32", "bool"])
def test_a_scale_of_zero_means_not_quantized(dtype):
    type = TypeInfo(dtype, 0.0, 0)
    assert type == TypeInfo(dtype)
    assert (type.is_quantized, type.scale, type.zero_point, type.scales) == (False, 0, 0, ())


@pytest.mark.parametrize("dtype", [dtype for dtype in li.DType if dtype.is_integer])
def test_any_zero_point_in_the_range_of_any_integer_type(dtype):
    lowest, highest = dtype.limits
    assert highest - lowest == 2**dtype.bits - 1
    assert [TypeInfo(dtype, 1, z).zero_point for z in dtype.limits] == [lowest, highest]
    for outside in (lowest - 1, highest + 1):
        with pytest.raises(li.QuantizationError, match="zero point"):
            TypeInfo(dtype, 1, outside)


@pytest.mark.parametrize(
    ("arguments", "axis", "message"),
    [
        (("float32", 1), None, "cannot be quantized"),
        (("float16", 1), None, "cannot be quantized"),
        (("bool", 1), None, "cannot be quantized"),
        (("int8", []), 0, "empty"),
        (("int8", [1, 2, 3], [0, 0]), 0, "2 zero points were given for 3 scales"),
        (("int8", [1, 2], [0]), 0, "1 zero points were given for 2 scales"),
        (("int8", 1, [0, 0]), None, "2 zero points"),
        *((("int8", s), None, "positive, finite") for s in (-1, np.nan, np.inf, 1e39, 1e-50)),
        (("int8", [1, -1]), 0, "positive, finite"),
        (("int8", [1, 0]), 0, "scale 1 of 2 is zero"),
        (("int8", [1, 2]), None, "axis"),
        (("int8", [1, 2]), 0.5, "axis"),
        (("int8", None, 3), None, "without a scale"),
        (("int8", 1, 0.5), None, "integers"),
        (("int8", "1"), None, "numbers"),
        (("int8", [[1, 2]]), 0, "numbers"),
        (("int8", [[1], 2]), 0, "numbers"),
    ],
)
def test_illegal_quantization(arguments, axis, message):
    with pytest.raises(li.QuantizationError, match=message):
        TypeInfo(*arguments, axis=axis)


@pytest.mark.parametrize("dtype", ["int3", "complex128", np.complex128, None, 8])
def test_unknown_dtypes(dtype):
    with pytest.raises(li.UnsupportedError, match="is not one of"):
        TypeInfo(dtype)


def test_replace_checks_and_leaves_the_original():
    type = TypeInfo("int8", 0.5, -3)
    assert type.replace(scale=2) == TypeInfo("int8", 2, -3)
    assert type.replace(scale=[1, 2], axis=1) == TypeInfo("int8", [1, 2], -3, axis=1)
    assert type.replace(scale=None) == type.replace(scale=0) == TypeInfo("int8")
    with pytest.raises(li.QuantizationError, match="outside the range of uint8"):
        type.replace(dtype="uint8")
    with pytest.raises(TypeError, match="but not scales"):
        type.replace(scales=[1])
    with pytest.raises(AttributeError):
        type.scale = 1
    assert type == TypeInfo("int8", 0.5, -3)


def test_every_field_tells_types_apart():
    types = [
        TypeInfo("int8", [1, 2], [0, 0], axis=0),
        TypeInfo("int4", [1, 2], [0, 0], axis=0),
        TypeInfo("int8", [1, 3], [0, 0], axis=0),
        TypeInfo("int8", [1, 2], [0, 1], axis=0),
        TypeInfo("int8", [1, 2], [0, 0], axis=1),
    ]
    assert len(set(types)) == 5
    assert {*types, *pickle.loads(pickle.dumps(types)), *copy.deepcopy(types)} == set(types)
