"""Operators that no file format has. They take part in inference, and `build` spells them out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from luci_interp.builder.draft import Value
from luci_interp.errors import ModelError
from luci_interp.ir.legal_types import ANY, Types
from luci_interp.ir.operator import Operator
from luci_interp.ir.options import option
from luci_interp.ir.shapes import Shape, merge, normalize_axis, product
from luci_interp.ir.spec import Operands, Spec
from luci_interp.ir.type_info import TypeInfo


class Apply(Protocol):
    """Adds a standard operator and returns its result. A list becomes an int32 constant."""

    def __call__(self, name: str, /, *inputs: Value | list[int], **options: Any) -> Value: ...


class Composite(Operator):
    types = Types(f"{ANY} -> {ANY}")

    def default_type(self, inputs: Sequence[TypeInfo | None], index: int) -> TypeInfo | None:
        return next(filter(None, inputs), None)

    def expand(self, apply: Apply, inputs: Sequence[Value]) -> Value:
        """Compute the result from standard operators. It must come from the last of them."""
        raise NotImplementedError


class BatchFlatten(Composite):
    name = "BATCH_FLATTEN"

    def result_shapes(self, inputs: Operands[Spec]) -> Sequence[Shape | None]:
        shape = inputs[0].known_shape
        if shape == ():
            raise ModelError("the input is a scalar, but must have a batch axis")
        return [(shape[0], product(shape[1:])) if shape else (None, None)]

    def expand(self, apply: Apply, inputs: Sequence[Value]) -> Value:
        (x,) = inputs
        (shape,) = self.result_shapes(Operands([Spec(x.shape, None)]))
        if shape and shape != (None, None):
            return apply("RESHAPE", x, [-1 if size is None else size for size in shape])
        batch = apply("SLICE", apply("SHAPE", x), [0], [1])
        return apply("RESHAPE", x, apply("CONCATENATION", batch, [-1], axis=0))


class FifoBuffer(Composite):
    name = "FIFO_BUFFER"
    axis: int = option(0, "int32")

    operands = "data, buffer"

    def counterpart(self, spec: Spec) -> Spec:
        """What one input tells about the other: all but its length."""
        if spec.known_shape is None:
            return Spec(None, spec.known_type)
        axis = normalize_axis(self.axis, spec.rank)
        return Spec((*spec.shape[:axis], None, *spec.shape[axis + 1 :]), spec.known_type)

    def check(self, inputs: Operands[Spec], outputs: Sequence[Spec]) -> None:
        if inputs[0].type != inputs[1].type:
            raise ModelError(
                f"the data is {inputs[0].type} and the buffer {inputs[1].type}, but they must have "
                "one type"
            )

    def result_shapes(self, inputs: Operands[Spec]) -> Sequence[Shape | None]:
        if inputs[0].known_shape is None or inputs[1].known_shape is None:
            return [inputs[1].known_shape or self.counterpart(inputs[0]).known_shape]
        data, buffer = inputs[0].shape, inputs[1].shape
        what = f"the data {data} and the buffer {buffer}"
        merge(len(data), len(buffer), f"the ranks of {what}")
        axis = normalize_axis(self.axis, len(data))
        new, kept = data[axis], buffer[axis]
        if new is not None and kept is not None and new >= kept:
            raise ModelError(f"of {what}, the data must be the shorter along axis {axis}")
        return [
            tuple(
                b if at == axis else merge(a, b, f"the sizes of {what} on axis {at}")
                for at, (a, b) in enumerate(zip(data, buffer, strict=True))
            )
        ]

    def expand(self, apply: Apply, inputs: Sequence[Value]) -> Value:
        data, buffer = inputs
        shape = data.shape or self.counterpart(Spec(buffer.shape, None)).known_shape
        if shape is None:
            raise ModelError(f"fifo_buffer needs the rank of {data.name!r}; give it with declare")
        axis = normalize_axis(self.axis, len(shape))
        mask = [int(at == axis) for at in range(len(shape))]
        if (dropped := shape[axis]) is None:
            begin: Value | list[int] = apply("MUL", apply("SHAPE", data), mask)
        else:
            begin = [dropped * bit for bit in mask]
        joined = apply("CONCATENATION", buffer, data, axis=axis)
        return apply("SLICE", joined, begin, [-1] * len(shape))
