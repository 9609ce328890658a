"""How the quantizer treats an operator."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Scale(enum.Enum):
    """Where the quantization of an operator's result comes from."""

    CALIBRATED = enum.auto()
    """Its own recorded range."""
    RECTIFIED = enum.auto()
    """Its own range, though the input's quantization would do as well (RELU and its kin)."""
    MOVED = enum.auto()
    """The input's, in every scheme (RESHAPE, TRANSPOSE, GATHER, STRIDED_SLICE, SPLIT, UNPACK)."""
    KEPT = enum.auto()
    """The inputs' in TFLite's schemes; its own range in ONE's, so the kernel must rescale."""
    JOINED = enum.auto()
    """Its own range, which flows back to the inputs (CONCATENATION, PACK, PADV2, ONE_HOT)."""
    INTEGER = enum.auto()
    """Its own range with the scale rounded to an integer (FLOOR, CEIL, FLOOR_DIV, FLOOR_MOD)."""
    LSTM = enum.auto()
    """Its own range, which the state shares."""
    SVDF = enum.auto()
    LOGISTIC = enum.auto()
    TANH = enum.auto()
    SOFTMAX = enum.auto()
    LOG_SOFTMAX = enum.auto()
    L2_NORM = enum.auto()


EVERY_DTYPE = ("int8", "uint8", "int16")
"""For `Rule.tflite`: all that a quantized activation can have."""


class Rule(NamedTuple):
    """An operator's quantization rule. An operator that has no integer form has no rule."""

    scale: Scale = Scale.CALIBRATED
    tflite: tuple[str, ...] = ("int8", "int16")
    """Activation dtypes for which LiteRT's reference kernels run the operator."""
    data: int = 0
    """Position of the main input, whose scale enters the bias scale."""
    weights: tuple[int, int] | None = None
    """Position of the weights, and their channel axis."""
    bias: int | None = None
    parameters: tuple[int, ...] = ()
    """Positions of constants such as PRELU's alpha. ONE stores them as a sign with a scale per
    channel, and TFLite as int8."""
    caveat: Callable[[Sequence[tuple[float, float]]], str | None] | None = None
    """Given the range of each float input, why LiteRT's kernel would fail on them, if it would."""
