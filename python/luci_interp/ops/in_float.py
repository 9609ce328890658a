"""Runs a float primitive on quantized operands, for operators that have no integer reference."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from luci_interp.ir.emitter import Emitter
from luci_interp.ir.type_info import TypeInfo
from luci_interp.ir.view import View
from luci_interp.ops.conversion import emit_convert

FLOAT = TypeInfo("float32")


def as_float(emit: Emitter, view: View) -> View:
    if view.dtype is FLOAT.dtype:
        return view
    result = emit.temporary(view.shape, FLOAT)
    emit_convert(emit, view, result)
    return result


@contextmanager
def float_result(emit: Emitter, y: View) -> Iterator[View]:
    """A float32 view to fill, which then becomes `y`."""
    if y.dtype is FLOAT.dtype:
        yield y
    else:
        result = emit.temporary(y.shape, FLOAT)
        yield result
        emit_convert(emit, result, y)
