"""Configures the nodes of a graph for known input shapes, and lowers them to steps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from luci_interp.errors import LuciError, ModelError, located
from luci_interp.ir.dtypes import Array
from luci_interp.ir.emitter import Emitter, Step
from luci_interp.ir.graph import Node, Tensor
from luci_interp.ir.spec import Operands, Spec
from luci_interp.ir.view import View
from luci_interp.runtime.assembly import assemble
from luci_interp.runtime.settings import Settings


class Lowering:
    """Lowers nodes one at a time. A node whose inputs are all constant is run at once instead."""

    def __init__(self, settings: Settings, states: dict[Hashable, tuple[View, Array]]) -> None:
        self.settings = settings
        self.emit = Emitter(settings.arithmetic, states)
        self.views: dict[Tensor, View] = {}

    def view(self, tensor: Tensor) -> View:
        if tensor not in self.views:
            if tensor.is_variable:
                self.views[tensor] = self.emit.state(tensor, tensor.shape, tensor.type)
            elif tensor.data is not None:
                self.views[tensor] = View.of_array("constant", tensor.data, tensor.type)
            else:
                raise ModelError(f"tensor {tensor.name!r} is read before it is written")
        return self.views[tensor]

    def add(self, node: Node) -> None:
        try:
            self._add(node)
        except LuciError as error:
            raise located(error, node) from None

    def _add(self, node: Node) -> None:
        inputs = Operands(
            [self.view(tensor) if tensor else None for tensor in node.inputs],
            [tensor.type for tensor in node.intermediates],
        )
        declared = [Spec(tensor.shape, tensor.type) for tensor in node.outputs]
        results = node.operator.configure(inputs, declared)
        outputs = [self.emit.temporary(_static_shape(spec), spec.type) for spec in results]
        first = len(self.emit.steps)
        self.emit.node = node
        node.operator.lower(self.emit, inputs, outputs)
        if not node.operator.has_effects and _reads_only_constants(self.emit.steps[first:]):
            outputs = self._fold(first, outputs)
        self.views.update(zip(node.outputs, outputs, strict=True))

    def _fold(self, first: int, results: Sequence[View]) -> list[View]:
        ports = self.export(results)
        steps = self.emit.steps[first:]
        del self.emit.steps[first:]
        for step in steps:
            step.node = None  # `add` names the node in errors.
        arrays = assemble(steps, [], ports, self.settings)[0].run([])
        return [View.of_array("constant", a, v.type) for a, v in zip(arrays, results, strict=True)]

    def export(self, views: Sequence[View]) -> list[View]:
        """Copy `views` to new output buffers."""
        self.emit.node = None
        ports = [View.allocate("output", view.shape, view.type) for view in views]
        for view, port in zip(views, ports, strict=True):
            self.emit.copy(view, port)
        return ports


def _static_shape(spec: Spec) -> list[int]:
    shape = spec.known_shape
    if shape is None or None in shape:
        raise ModelError("its result's shape depends on values that are not constant")
    return [size for size in shape if size is not None]


def _reads_only_constants(steps: Sequence[Step]) -> bool:
    written = {view.buffer for step in steps for view in step.outputs}
    return all(v.is_constant or v.buffer in written for step in steps for v in step.inputs)
