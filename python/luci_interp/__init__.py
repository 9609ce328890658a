"""Runs and quantizes .circle and .tflite models, bit-exact with the reference kernels."""

from luci_interp._core import available_isas
from luci_interp.errors import (
    InputError,
    LuciError,
    ModelError,
    QuantizationError,
    UnsupportedError,
)
from luci_interp.ir.dtypes import DType
from luci_interp.ir.sparsity import SparseDimension, Sparsity
from luci_interp.ir.type_info import TypeInfo
from luci_interp.model import Model, load
from luci_interp.runtime.interpreter import Interpreter, run
from luci_interp.runtime.limits import Limits
from luci_interp.runtime.observer import Observer
from luci_interp.runtime.profile import Profile

__all__ = [
    "DType",
    "InputError",
    "Interpreter",
    "Limits",
    "LuciError",
    "Model",
    "ModelError",
    "Observer",
    "Profile",
    "QuantizationError",
    "SparseDimension",
    "Sparsity",
    "TypeInfo",
    "UnsupportedError",
    "available_isas",
    "load",
    "run",
]
