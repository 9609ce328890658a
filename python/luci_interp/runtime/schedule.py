"""Which nodes of a graph must run, and how long each tensor is needed."""

from __future__ import annotations

from luci_interp.ir.graph import Graph, Node, Tensor
from luci_interp.runtime.idioms import respelled


class Schedule:
    """The nodes of `graph` that have an effect or whose results are used, in order."""

    def __init__(self, graph: Graph, keep_unused: bool, respell: bool = True) -> None:
        self.graph = graph
        needed: set[Tensor | None] = set(graph.outputs)
        self.nodes: list[Node] = []
        for node in reversed(respelled(graph) if respell and not keep_unused else graph.nodes):
            if keep_unused or node.operator.has_effects or not needed.isdisjoint(node.outputs):
                self.nodes.append(node)
                needed.update(node.inputs)
        self.nodes.reverse()
        self._last_use = {t: index for index, node in enumerate(self.nodes) for t in node.inputs}
        self._last_use.update(dict.fromkeys(graph.outputs, len(self.nodes)))

    def is_needed(self, tensor: Tensor, position: int) -> bool:
        """Whether `tensor` is an output, or an input of some node from `position` on."""
        return self._last_use.get(tensor, -1) >= position
