"""Element types."""

from __future__ import annotations

import enum
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from luci_interp.errors import UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array = np.ndarray[Any, np.dtype[Any]]


class DType(str, enum.Enum):
    """NumPy's dtype names, plus the two 4-bit integer types."""

    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    BOOL = "bool"
    COMPLEX64 = "complex64"

    def __str__(self) -> str:
        return self._value_

    @classmethod
    def of(cls, dtype: DTypeLike) -> DType:
        """Take a name or anything that NumPy reads as a dtype."""
        if isinstance(dtype, cls):
            return dtype
        try:
            is_name = isinstance(dtype, str) or dtype is None
            return cls(dtype if is_name else np.dtype(dtype).name)
        except (TypeError, ValueError):
            raise UnsupportedError(f"dtype {dtype!r} is not one of {', '.join(cls)}") from None

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The dtype of arrays that hold it. In memory a 4-bit value takes a whole byte."""
        return np.dtype(self._value_.replace("int4", "int8"))

    @cached_property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @cached_property
    def is_integer(self) -> bool:
        return self.numpy.kind in "iu"

    @cached_property
    def bits(self) -> int:
        return 4 if self in (DType.INT4, DType.UINT4) else 8 * self.numpy.itemsize

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest value of an integer type."""
        lowest = -(1 << (self.bits - 1)) if self.numpy.kind == "i" else 0
        return lowest, lowest + (1 << self.bits) - 1


NUMPY_NAMES = {dtype: dtype.numpy.name for dtype in DType}
"""As the native core takes them. NumPy needs microseconds to spell a name."""
