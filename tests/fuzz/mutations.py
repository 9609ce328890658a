"""Changes to a model's graphs or bytes. Each takes a `random.Random` first."""

import math
import struct
from dataclasses import replace

import numpy as np

import luci_interp as li
from luci_interp.ir.graph import Tensor
from luci_interp.ir.operator import REGISTRY

SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 129, 257]
INTEGERS = [*range(-4, 10), 16, 31, 32, 33, 64, 127, 128, 255, 256, 1000, -128, -129, 32767, 65536]
INTEGERS += [2**24, 2**30, 2**31 - 2, 2**31 - 1, -(2**31), 1 - 2**31]
SCALES = [1e-45, 1e-38, 1e-20, 1e-9, 2**-15, 2**-12, 2**-8, 2**-7, 0.5, 1, 3, 300, 1e9, 1e20, 3e38]
REALS = [0.0, math.inf, -math.inf, math.nan, *SCALES, *(-scale for scale in SCALES)]


def extreme_values(random, array):
    """A copy of `array` with one, some or all of its values changed."""
    if not array.size:
        return array
    if array.dtype.kind in "iu":
        info = np.iinfo(array.dtype)
        choices = [n for n in INTEGERS if info.min <= n <= info.max] + [info.min, info.max] * 4
    else:
        choices = REALS
    values = array.copy().reshape(-1)
    with np.errstate(over="ignore"):
        if random.random() < 0.2:
            values[:] = random.choice(choices)
        for _ in range(random.choice([1, 1, 3, 20])):
            values[random.randrange(values.size)] = random.choice(choices)
    return values.reshape(array.shape)


def fitted(array, shape, dtype):
    """`array`'s values, repeated or cut to fill `shape`."""
    with np.errstate(all="ignore"):
        values = np.resize(array.real, shape).astype(dtype.numpy)
    return values.clip(*dtype.limits) if dtype.bits == 4 else values


def _is_large(shape):
    return math.prod(size or 1 for size in shape) > 200_000


def _rebuilt(tensor, shape, type):
    if _is_large(shape) and tensor.data is not None:
        return tensor
    if type.axis is not None:
        count = min(shape[type.axis], 300) if type.axis < len(shape) else 1
        scales, points = (np.resize(x, count or 1) for x in (type.scales, type.zero_points))
        type = li.TypeInfo._with_dead_channels(type.dtype, scales, points, type.axis)
    type = type.replace(sparsity=None)
    data = None if tensor.data is None else fitted(tensor.data, shape, type.dtype)
    return replace(tensor, shape=tuple(shape), type=type, data=data, shape_signature=None)


def _tensors(module):
    return [tensor for graph in module.graphs for tensor in graph.tensors]


def _change_tensor(random, module, change, where=lambda tensor: True):
    tensors = list(filter(where, _tensors(module)))
    chosen = random.sample(tensors, min(len(tensors), 1))
    return module.substitute({tensor: change(tensor) for tensor in chosen})


def _change_graph(random, module, change):
    graphs = list(module.graphs)
    index = random.randrange(len(graphs))
    graphs[index] = change(graphs[index])
    return replace(module, graphs=tuple(graphs))


def _change_node(random, module, change):
    def in_graph(graph):
        chosen = random.choice(graph.nodes or [None])
        return replace(
            graph, nodes=tuple(change(n, graph) if n is chosen else n for n in graph.nodes)
        )

    return _change_graph(random, module, in_graph)


def resize_everywhere(random, module):
    """Sizes that were equal stay equal, so the model often stays valid."""
    old = random.choice([size for t in _tensors(module) for size in t.shape] or [1])
    new = random.choice(SIZES)
    return module.substitute(
        {
            t: _rebuilt(t, [new if size == old else size for size in t.shape], t.type)
            for t in _tensors(module)
            if old in t.shape
        }
    )


def reshape_one(random, module):
    def change(tensor):
        shape, at = list(tensor.shape), random.randrange(len(tensor.shape) + 1)
        size = random.choice(SIZES if random.random() < 0.9 else [2**16, 2**31 - 1])
        shape[at : at + random.choice([0, 1, 1])] = random.choice([[size], [size], [1], []])
        return _rebuilt(tensor, shape if random.random() < 0.95 else [], tensor.type)

    return _change_tensor(random, module, change)


def _random_type(random, dtype, shape):
    if not dtype.is_integer or random.random() < 0.15:
        return li.TypeInfo(dtype)
    lowest, highest = (max(min(limit, 2**31 - 1), -(2**31)) for limit in dtype.limits)
    axis = random.randrange(len(shape)) if shape and random.random() < 0.2 else None
    count = 1 if axis is None else min(shape[axis], 300) or 1
    scales = [random.choice([*SCALES, 2 ** random.uniform(-24, 8)]) for _ in range(count)]
    points = [random.choice([0, 0, 0, lowest, highest, 1]) for _ in range(count)]
    if count > 1 and random.random() < 0.3:
        scales[0] = 0
    return li.TypeInfo._with_dead_channels(dtype, scales, points, axis)


def requantize_one(random, module):
    def change(tensor):
        return _rebuilt(tensor, tensor.shape, _random_type(random, tensor.type.dtype, tensor.shape))

    return _change_tensor(random, module, change, lambda tensor: tensor.type.dtype.is_integer)


def retype(random, module):
    """Gives one tensor another dtype, or all that share its dtype."""
    chosen = random.choice(_tensors(module))
    type = _random_type(random, random.choice(list(li.DType)), ())
    alike = [t for t in _tensors(module) if t.type.dtype == chosen.type.dtype]
    changed = random.choice([alike, [chosen]])
    return module.substitute({t: _rebuilt(t, t.shape, type) for t in changed})


def change_values(random, module):
    def change(tensor):
        data = extreme_values(random, tensor.data)
        return replace(tensor, data=fitted(data, data.shape, tensor.type.dtype))

    return _change_tensor(random, module, change, lambda tensor: tensor.data is not None)


def change_role(random, module):
    """An input or constant becomes an input, a constant or a variable."""

    def change(graph):
        sources = [t for t in graph.tensors if t.data is not None or t in graph.inputs]
        old = random.choice(sources or [None])
        if old is None or _is_large(old.shape):
            return graph
        role = random.choice(["input", "input", "constant", "variable", "variable input"])
        data = fitted(np.arange(3), old.shape, old.type.dtype) if role == "constant" else None
        type = old.type.replace(sparsity=None)
        new = Tensor(old.name, old.shape, type, data, is_variable="variable" in role)
        inputs = [t for t in graph.inputs if t is not old] + [old] * ("input" in role)
        return replace(graph, inputs=tuple(inputs)).substitute({old: new})

    return replace(_change_graph(random, module, change), signatures=())


def _random_option(random, field):
    if isinstance(field.kind, tuple):
        return random.choice([name for name in field.kind if name not in field.refused])
    choices = {
        "bool": [False, True],
        "float32": REALS,
        "string": ["", "v", "sum"],
        "dtype": list(li.DType),
        "int8": range(-2, 6),
        "ints": [None, tuple(random.choices(INTEGERS[:14] + INTEGERS, k=random.randrange(5)))],
    }
    return random.choice(choices.get(field.kind, INTEGERS))


def change_option(random, module):
    def change(node, graph):
        options = node.operator.options
        keys = random.sample(list(options), min(len(options), 1))
        values = {key: _random_option(random, options[key]) for key in keys}
        return replace(node, operator=node.operator.replace(**values))

    return _change_node(random, module, change)


def change_operator(random, module):
    def change(node, graph):
        kind = REGISTRY[random.choice(sorted(REGISTRY))]
        old = vars(node.operator) if kind.options == node.operator.options else {}
        options = {key: _random_option(random, field) for key, field in kind.options.items()}
        return replace(node, operator=kind(**options | old))

    return _change_node(random, module, change)


def _edited(random, items, choices):
    items, at = list(items), random.randrange(len(items) + 1)
    items[at : at + random.choice([0, 1, 1, 1])] = random.choices(choices, k=random.random() < 0.8)
    return tuple(items)


def rewire(random, module):
    def change(node, graph):
        field = random.choice(["inputs"] * 6 + ["outputs", "intermediates"])
        choices = [*graph.tensors, *[None] * (field == "inputs")] or [_tensors(module)[0]]
        return replace(node, **{field: _edited(random, getattr(node, field), choices)})

    return _change_node(random, module, change)


def change_lists(random, module):
    def change(graph):
        field = random.choice(["nodes", "inputs", "outputs", "outputs"])
        choices = graph.nodes if field == "nodes" else graph.tensors
        edited = _edited(random, getattr(graph, field), choices) if choices else ()
        return replace(graph, **{field: edited})

    return replace(_change_graph(random, module, change), signatures=())


GRAPH_MUTATIONS = {
    resize_everywhere: 6,
    reshape_one: 4,
    requantize_one: 4,
    change_values: 4,
    change_option: 4,
    retype: 2,
    change_role: 2,
    rewire: 2,
    change_operator: 1,
    change_lists: 1,
}
"""With their weights."""


def damage(random, data):
    """Overwrites aligned fields, which in a small file are mostly offsets, counts and indices."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        format = random.choice(["<B", "<H", "<I", "<I"])
        size = struct.calcsize(format)
        at = random.randrange(len(data) // size) * size
        (old,) = struct.unpack_from(format, data, at)
        new = random.choice([random.choice(INTEGERS), old + random.choice([-4, -1, 1, 4])])
        struct.pack_into(format, data, at, new % 256**size)
    return bytes(data[: random.randrange(len(data))] if random.random() < 0.03 else data)
