"""Finds what converters spell with shapes that vary, and respells it with fixed ones."""

from __future__ import annotations

from collections.abc import Sequence

from luci_interp.errors import ModelError
from luci_interp.ir.emitter import Emitter
from luci_interp.ir.graph import Graph, Node, Tensor
from luci_interp.ir.legal_types import ANY, INDEX, Types
from luci_interp.ir.operator import Operator
from luci_interp.ir.shapes import Shape, merge_shapes
from luci_interp.ir.spec import Operands, Spec
from luci_interp.ir.view import View

_Makers = dict[Tensor | None, Node]


class _SetEntry(Operator):
    """Replaces one entry of the first axis. It keeps the name of the node that it stands for."""

    name = "CONCATENATION"
    operands = "entries, entry, index"
    types = Types(f"T, T, {INDEX} -> T", T=ANY)

    def result_shapes(self, inputs: Operands[Spec]) -> Sequence[Shape | None]:
        shape = inputs[0].shape
        merge_shapes(inputs[1].shape, (1, *shape[1:]), "the shapes of the new entry and the others")
        if not shape or any(size != 1 for size in inputs[2].shape):
            raise ModelError(f"an index of shape {inputs[2].shape} names no one entry of {shape}")
        return [shape]

    def lower(self, emit: Emitter, inputs: Operands[View], outputs: Sequence[View]) -> None:
        entries, entry, index = inputs
        y, count = outputs[0], entries.shape[0]
        emit.copy(entries, y)
        operands = [entry.reshape([1, entry.size]), index.reshape([1, 1])]
        emit("scatter", operands, [y.reshape([count, entry.size])], extents=[count], kind="set")


def respelled(graph: Graph) -> Sequence[Node]:
    """The nodes of `graph`, of which some may have become unused."""
    makers: _Makers = {tensor: node for node in graph.nodes for tensor in node.outputs}
    return [_as_set_entry(node, makers) or node for node in graph.nodes]


def _as_set_entry(node: Node, makers: _Makers) -> Node | None:
    """A loop writes to a TensorArray as concatenate([array[:i], entry, array[i + 1:]])."""
    if not _joins(node, 3) or not all(t and t.type == node.outputs[0].type for t in node.inputs):
        return None
    head, tail = (makers.get(tensor) for tensor in node.inputs[::2])
    if not (head and tail and _is(head, "SLICE", 3) and _is(tail, "SLICE", 3)):
        return None
    array, entry = head.inputs[0], node.inputs[1]
    index = _leading(head.inputs[2], -1, makers)
    following = makers.get(_leading(tail.inputs[1], 0, makers))
    matches = (
        array
        and entry
        and array is tail.inputs[0]
        and array.type == entry.type
        and (entry.shape_signature or entry.shape)[:1] == (1,)
        and _holds_only(head.inputs[1], 0)
        and _holds_only(tail.inputs[2], -1)
        and index
        and following
        and _is(following, "ADD", 2)
        and vars(following.operator)["activation"] == "none"
        and following.inputs[0] is index
        and _holds_only(following.inputs[1], 1)
    )
    return Node(_SetEntry(), (array, entry, index), node.outputs) if matches else None


def _is(node: Node, op: str, inputs: int) -> bool:
    return node.op == op and len(node.inputs) == inputs and len(node.outputs) == 1


def _joins(node: Node, parts: int) -> bool:
    options = vars(node.operator)
    return _is(node, "CONCATENATION", parts) and options == {"axis": 0, "activation": "none"}


def _holds_only(tensor: Tensor | None, value: int) -> bool:
    return tensor is not None and tensor.data is not None and bool((tensor.data == value).all())


def _leading(vector: Tensor | None, rest: int, makers: _Makers) -> Tensor | None:
    """The number that `vector` starts with, if its other elements are all `rest`."""
    maker = makers.get(vector)
    if maker and _joins(maker, 2) and _holds_only(maker.inputs[1], rest):
        maker = makers.get(maker.inputs[0])
    if maker and maker.op in ("RESHAPE", "EXPAND_DIMS") and maker.inputs:
        return maker.inputs[0]
    return None
