"""Turns what callers pass into shapes, types, constant data and option values."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from luci_interp.errors import InputError
from luci_interp.ir.dtypes import Array, DType
from luci_interp.ir.options import Option
from luci_interp.ir.shapes import Shape
from luci_interp.ir.type_info import TypeInfo

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from luci_interp.builder.draft import Value

    Operand: TypeAlias = Value | ArrayLike
    TypeLike: TypeAlias = TypeInfo | DTypeLike


def as_type(type: TypeLike | None) -> TypeInfo | None:
    return type if isinstance(type, TypeInfo | None) else TypeInfo(type)


def as_shape(shape: Iterable[int | None] | None) -> Shape | None:
    """Both None and -1 mark an unknown size."""
    if shape is None:
        return None
    try:
        sizes = [-1 if size is None else operator.index(size) for size in shape]
    except TypeError:
        sizes = [-2]
    if min(sizes, default=0) < -1:
        raise InputError(f"a shape is a tuple of sizes, with None for unknown ones, not {shape!r}")
    return tuple(None if size < 0 else size for size in sizes)


def as_array(values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:  # A ragged list.
        array = np.asarray(None)
    if array.dtype.kind not in "biufc":
        raise InputError(f"expected a value of this builder or numbers, but got {values!r:.200}")
    # NumPy takes an empty list for floats, which no integer type would accept.
    return array if array.size or hasattr(values, "dtype") else array.astype(np.int32)


def candidate_types(values: ArrayLike) -> list[TypeInfo]:
    """The types that numbers of no stated type may take, the most natural first."""
    array = as_array(values)
    own, is_python = array.dtype.name, not hasattr(values, "dtype")
    if array.dtype.kind == "f":
        names = ["float32", "float64"] if own == "float64" else [own]
        names += ["float16", "complex64"] * is_python
    elif array.dtype.kind == "c":
        names = ["complex64"]
    elif own == "int64" and is_python:
        names = ["int32", "int64", "float32", *(d for d in DType if d is not DType.BOOL)]
    else:
        names = [own] + ["int32"] * (own == "int64")
    return [type for type in map(TypeInfo, names) if _fits(array, type.dtype)]


def _fits(array: Array, dtype: DType) -> bool:
    if dtype.is_float or dtype is DType.COMPLEX64 or not array.size:
        return True
    lowest, highest = dtype.limits if dtype.is_integer else (0, 1)
    return bool(lowest <= int(array.min()) and int(array.max()) <= highest)


def as_data(values: ArrayLike, type: TypeInfo) -> Array:
    """A read-only copy, so that later changes to `values` do not reach the model."""
    array = as_array(values)
    if array.dtype.kind == "c" and type.dtype is not DType.COMPLEX64:
        raise InputError(f"a constant of {type} cannot hold complex numbers")
    if array.dtype.kind == "f" and type.dtype.numpy.kind not in "fc":
        cure = "quantize(values, type) gives them" if type.is_quantized else "round these first"
        raise InputError(f"a constant of {type} takes its stored integers, not floats; {cure}")
    if not _fits(array, type.dtype):
        raise InputError(f"values from {array.min()} to {array.max()} do not fit {type.dtype}")
    with np.errstate(over="ignore"):
        data = np.array(array, type.dtype.numpy, order="C")
    data.flags.writeable = False
    return data


def as_option(key: str, field: Option, value: Any) -> Any:
    """The value as it would come back from a file. Operators check their enums themselves."""
    kind = field.kind
    if isinstance(kind, tuple):
        if value is None and "none" in kind:
            return "none"
        return value.lower() if isinstance(value, str) else value
    if kind == "dtype":
        return DType.of(value)
    if kind == "ints" and value is None:
        return None
    if kind == "ints" and isinstance(value, Sequence | np.ndarray):
        return tuple(_integer(key, item, DType.INT32) for item in value)
    if kind in ("int8", "int32"):
        return _integer(key, value, DType(kind))
    if kind == "float32" and isinstance(value, numbers.Real):
        with np.errstate(over="ignore"):
            return float(np.float32(float(value)))
    if kind == "bool" and isinstance(value, bool | np.bool_):
        return bool(value)
    if kind == "string" and isinstance(value, str):
        return value
    wanted = {"ints": "a list of integers", "float32": "a number"}.get(kind, f"a {kind}")
    raise InputError(f"{key} must be {wanted}, not {value!r}")


def _integer(key: str, value: Any, dtype: DType) -> int:
    lowest, highest = dtype.limits
    if not isinstance(value, numbers.Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"{key} must be an integer that fits {dtype}, not {value!r}")
    return int(value)
