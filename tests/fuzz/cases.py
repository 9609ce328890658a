"""A fuzz case: a mutated model and a way to run it, all decided by the case's number."""

import contextlib
import math
import warnings
from collections import defaultdict
from dataclasses import replace
from random import Random

import numpy as np

import luci_interp as li
from tests.fuzz import mutations
from tests.support.checks import assert_same

# Under these, whatever takes long or asks for much memory is a fault.
LIMITS = li.Limits(tensor_bytes=1 << 20, memory_bytes=1 << 25, iterations=50)


def grouped(seeds):
    """By first operator, so that one with few dtypes gets as many cases as any other."""
    groups = defaultdict(list)
    for data, inputs in seeds:
        module = li.load(data)._module
        groups[next(node.op for g in module.graphs for node in g.nodes)].append((module, inputs))
    return list(groups.values())


class Case:
    def __init__(self, groups, number):
        self._random = random = Random(number)
        module, inputs = random.choice(random.choice(groups))
        tensors = [t for graph in module.graphs for t in graph.tensors]
        self._values = {t.name: t.data for t in tensors if t.data is not None}
        self._values |= {t.name: x for t, x in zip(module.graphs[0].inputs, inputs, strict=True)}
        self.data = None
        while self.data is None:
            # The writer takes only graphs that are well formed. `damage` makes the others.
            with contextlib.suppress(li.LuciError, IndexError):
                self.data = self._mutant(module)

    def _mutant(self, module):
        random, table = self._random, mutations.GRAPH_MUTATIONS
        count = random.choice([0, 1, 1, 1, 1, 2, 2, 3])
        for mutate in random.choices(list(table), list(table.values()), k=count):
            if any(graph.tensors for graph in module.graphs):
                module = mutate(random, module)
        data = li.Model(module).to_bytes(random.choice(["circle", "tflite"]))
        return data if count else mutations.damage(random, data)

    def run(self):
        """Return the stage that refused the case, or "ran". Raise if it shows a fault."""
        random, stage = self._random, "load"
        options = {"limits": LIMITS, "arithmetic": random.choice(["classic"] * 3 + ["one"])}
        isa, threads = random.choice(li.available_isas()), random.choice([1, 2])
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                model = _with_own_constants(li.load(self.data))
                stage = "configure"
                interpreter = li.Interpreter(model, isa=isa, threads=threads, **options)
                stage = "run"
                inputs = [self._input(tensor) for tensor in model.inputs]
                outputs = interpreter.run(inputs)
                if random.random() < 0.1:
                    interpreter.trace(inputs, float_io=random.random() < 0.5)
            except li.LuciError as error:
                if "more memory than this process" in str(error):
                    raise
                return stage
            if isa != "scalar" and _is_exact(model):
                scalar = li.Interpreter(model, isa="scalar", threads=1, **options)
                assert_same(outputs, scalar.run(inputs), where=f"on {isa}, against scalar")
        return "ran"

    def _input(self, tensor):
        if math.prod(size or 1 for size in tensor.shape) > LIMITS.tensor_bytes:
            return None
        values = self._values.get(tensor.name, np.arange(5))
        if self._random.random() < 0.5:
            values = mutations.extreme_values(self._random, values)
        return mutations.fitted(values, tensor.shape, tensor.type.dtype)


def _with_own_constants(model):
    """AddressSanitizer cannot see a read past a constant that lies within the file's bytes."""
    tensors = [t for graph in model._module.graphs for t in graph.tensors if t.data is not None]
    return li.Model(model._module.substitute({t: replace(t, data=t.data.copy()) for t in tensors}))


def _is_exact(model):
    return not any(t.type.dtype.is_float for graph in model._module.graphs for t in graph.tensors)
