"""Operators that change only the shape."""

from __future__ import annotations

from collections.abc import Sequence

from luci_interp.errors import ModelError
from luci_interp.ir.emitter import Emitter
from luci_interp.ir.legal_types import ANY, Types
from luci_interp.ir.operator import Operator
from luci_interp.ir.options import option
from luci_interp.ir.rules import Rule, Scale
from luci_interp.ir.shapes import Shape, normalize_axis
from luci_interp.ir.spec import Operands, Spec
from luci_interp.ir.view import View


class Squeeze(Operator, name="SQUEEZE", code=43, table=30):
    """Drops the given axes, or every axis of size 1."""

    squeeze_dims: tuple[int, ...] | None = option(0, "ints", default=None)

    types = Types("T -> T", T=ANY)
    rule = Rule(Scale.KEPT)

    def result_shapes(self, inputs: Operands[Spec]) -> Sequence[Shape | None]:
        shape = inputs[0].shape
        if not self.squeeze_dims:
            return [None if None in shape else tuple(size for size in shape if size != 1)]
        axes = {normalize_axis(axis, len(shape)) for axis in self.squeeze_dims}
        if any(shape[axis] not in (1, None) for axis in axes):
            raise ModelError(f"axes {self.squeeze_dims} of shape {shape} must have size 1")
        return [tuple(size for axis, size in enumerate(shape) if axis not in axes)]

    def lower(self, emit: Emitter, inputs: Operands[View], outputs: Sequence[View]) -> None:
        emit.copy(inputs[0].reshape(outputs[0].shape), outputs[0])
