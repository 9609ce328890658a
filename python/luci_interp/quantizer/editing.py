"""Small tools that the rewrites share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from luci_interp.ir.dtypes import Array, DType
from luci_interp.ir.graph import Graph, Module, Node, Tensor
from luci_interp.ir.names import Names
from luci_interp.ir.operator import REGISTRY
from luci_interp.ir.rules import Scale
from luci_interp.ir.type_info import TypeInfo
from luci_interp.runtime.schedule import Schedule

Range = tuple[float, float]


def is_float(tensor: Tensor) -> bool:
    return tensor.type.dtype is DType.FLOAT32


def is_constant(tensor: Tensor) -> bool:
    return tensor.data is not None and not tensor.is_variable


def operands(node: Node) -> Iterator[tuple[int, Tensor]]:
    """The inputs that are present, with their positions."""
    return ((position, tensor) for position, tensor in enumerate(node.inputs) if tensor)


def operand(node: Node, position: int | None) -> Tensor | None:
    return node.inputs[position] if position is not None and position < len(node.inputs) else None


def scale_kind(node: Node) -> Scale | None:
    rule = node.operator.rule
    return rule.scale if rule else None


def fused_activation(node: Node) -> str:
    return getattr(node.operator, "activation", "none")


def range_of(tensor: Tensor) -> Range | None:
    """The recorded range, over all channels."""
    lows, highs = tensor.recorded_range or ((), ())
    return (min(lows), max(highs)) if lows and highs else None


def value_range(tensor: Tensor) -> Range | None:
    """That of a float constant's values, or else the recorded one."""
    if tensor.data is None or not tensor.data.size:
        return range_of(tensor)
    return float(tensor.data.min()), float(tensor.data.max())


def with_range(tensor: Tensor, low: float, high: float) -> Tensor:
    return replace(tensor, recorded_range=((float(np.float32(low)),), (float(np.float32(high)),)))


def with_data(tensor: Tensor, data: Array, type: TypeInfo) -> Tensor:
    """`tensor` as a dense constant."""
    data = np.array(data, type.dtype.numpy, order="C")
    data.flags.writeable = False
    return replace(tensor, shape=data.shape, type=type, data=data, shape_signature=None)


def derived(tensor: Tensor, suffix: str, names: Names) -> Tensor:
    """A copy of `tensor` under a new name."""
    return replace(tensor, name=names.invent(tensor.name + suffix), stored_name=None)


def with_input(node: Node, position: int, tensor: Tensor) -> Node:
    inputs = [*node.inputs, *[None] * (position + 1 - len(node.inputs))]
    inputs[position] = tensor
    return replace(node, inputs=tuple(inputs))


def conversion(source: Tensor, target: Tensor) -> Node:
    name = "DEQUANTIZE" if is_float(target) else "QUANTIZE"
    return Node(REGISTRY[name](), (source,), (target,))


def names_of(module: Module) -> Names:
    """Invents names that no tensor of `module` has."""
    return Names(tensor.name for tensor in module.all_tensors())


def count_uses(graph: Graph) -> Counter[Tensor]:
    """How many nodes read each tensor. Being an output of the graph counts as one more."""
    uses = Counter(tensor for node in graph.nodes for tensor in set(node.inputs) if tensor)
    uses.update(set(graph.outputs))
    return uses


def rebuilt(graph: Graph, nodes: Iterable[Node], outputs: Sequence[Tensor] | None = None) -> Graph:
    """`graph` with other nodes. Tensors that nothing refers to any more are dropped."""
    outputs = graph.outputs if outputs is None else outputs
    return Graph(tuple(nodes), graph.inputs, tuple(outputs), graph.name)


def pruned(graph: Graph) -> Graph:
    """`graph` without the nodes whose results are never used."""
    nodes = Schedule(graph, keep_unused=False, respell=False).nodes
    return graph if len(nodes) == len(graph.nodes) else rebuilt(graph, nodes)


def map_graphs(module: Module, rewrite: Callable[[Graph], Graph]) -> Module:
    """Rewrite each graph. If each comes back as it is, so does the module."""
    graphs = tuple(map(rewrite, module.graphs))
    return module if graphs == module.graphs else replace(module, graphs=graphs)
