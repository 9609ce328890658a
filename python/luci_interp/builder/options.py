"""The options of a call: those that were given, and those that only repeat what else it says."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from luci_interp.builder.arguments import as_option
from luci_interp.errors import InputError, ModelError
from luci_interp.ir.operator import Operator
from luci_interp.ir.options import REQUIRED
from luci_interp.ir.shapes import Shape, normalize_axis
from luci_interp.ir.type_info import TypeInfo

_Shapes = Sequence[Shape | None]


def _size(shape: Shape | None, axis: int) -> int | None:
    return None if shape is None else shape[normalize_axis(axis, len(shape))]


def _depth_multiplier(shapes: _Shapes, _: Mapping[str, Any]) -> int | None:
    channels, results = _size(shapes[0], -1), _size(shapes[1], -1)
    return results // channels if channels and results else None


COUNTS: dict[tuple[str, str], Callable[[_Shapes, Mapping[str, Any]], int | None]] = {
    ("DEPTHWISE_CONV_2D", "depth_multiplier"): _depth_multiplier,
    ("PACK", "values_count"): lambda shapes, _: len(shapes),
    ("SPLIT_V", "num_splits"): lambda shapes, _: _size(shapes[1], 0),
    ("UNPACK", "num"): lambda shapes, options: _size(shapes[0], options.get("axis", 0)),
}
"""Options that follow from the shapes of the inputs and from the other options."""

# These repeat the dtype of the last result.
_RESULT_DTYPES = ("output_type", "out_type", "idx_out_type")


def read_options(
    cls: type[Operator], given: Mapping[str, Any], shapes: _Shapes, last_type: TypeInfo | None
) -> dict[str, Any]:
    omitted = [key for key in cls.options if (cls.name, key) in COUNTS and given.get(key) is None]
    options = {
        key: as_option(key, field, given[key])
        for key, field in cls.options.items()
        if key in given and key not in omitted
    }
    for key in omitted:
        if (count := COUNTS[cls.name, key](shapes, options)) is not None:
            options[key] = count
        elif cls.options[key].default is REQUIRED:
            raise InputError(f"{key} does not follow from the shapes {shapes}, so give it")
    # The operator ignores this count, since files often hold a stale one. 0 leaves it open.
    if stated := given.get("depth_multiplier"):
        if (count := _depth_multiplier(shapes, options)) not in (None, stated):
            raise ModelError(
                f"depth_multiplier is {stated}, but the shapes {shapes[:2]} give {count}"
            )
    for key in cls.options.keys() & _RESULT_DTYPES:
        if last_type and options.setdefault(key, last_type.dtype) != last_type.dtype:
            raise InputError(f"{key} is {options[key]}, but type is {last_type.dtype}")
    return options
