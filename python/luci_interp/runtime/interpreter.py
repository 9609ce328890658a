"""The public ways to run a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from luci_interp.ir.dtypes import Array
from luci_interp.ir.emitter import Arithmetic
from luci_interp.ir.view import View
from luci_interp.model import ModelSource, load
from luci_interp.runtime.assembly import assemble
from luci_interp.runtime.lowering import Lowering
from luci_interp.runtime.settings import Settings


class Interpreter:
    """A model that is ready to run."""

    def __init__(
        self,
        model: ModelSource,
        *,
        threads: int | None = None,
        isa: str | None = None,
        arithmetic: Arithmetic = "classic",
    ) -> None:
        settings = Settings.checked(isa, threads, arithmetic)
        graph = load(model)._module.graphs[0]
        lowering = Lowering(settings, {})
        inputs = [View.allocate("input", t.shape, t.type) for t in graph.inputs]
        lowering.views.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            lowering.add(node)
        outputs = lowering.export([lowering.view(tensor) for tensor in graph.outputs])
        self._program, self._steps = assemble(lowering.emit.steps, inputs, outputs, settings)

    def run(self, inputs: Any) -> list[Array]:
        outputs = self._program.try_run(inputs)
        if outputs is not None:
            return outputs
        arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
        return self._program.run([np.require(array, None, ["C", "A"]) for array in arrays])


def run(model: ModelSource, inputs: Any, *, threads: int | None = None) -> list[Array]:
    return Interpreter(model, threads=threads).run(inputs)
