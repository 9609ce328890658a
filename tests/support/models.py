"""Small models, put together without the checks of GraphBuilder."""

import itertools

import numpy as np

import luci_interp as li
from luci_interp.ir.graph import Graph, Module, Node, Tensor
from luci_interp.ir.spec import Operands, Spec

_numbers = itertools.count()


def _type(type):
    return type if isinstance(type, li.TypeInfo) else li.TypeInfo(type)


def tensor(shape, type, name=None, **fields):
    """`type` is a TypeInfo or a dtype. `fields` are Tensor's, such as is_variable."""
    return Tensor(name or f"t{next(_numbers)}", tuple(map(int, shape)), _type(type), **fields)


def constant(array, type=None, name=None):
    """Without a type, Python's numbers become int32 or float32."""
    data = np.array(array)
    if type is None:
        narrow = {} if hasattr(array, "dtype") else {"i": "int32", "f": "float32"}
        type = narrow.get(data.dtype.kind, data.dtype)
    data = data.astype(_type(type).dtype.numpy)
    data.flags.writeable = False
    return tensor(data.shape, type, name, data=data)


def model(nodes, inputs, outputs):
    return li.Model(Module((Graph(tuple(nodes), tuple(inputs), tuple(outputs)),)))


def node(operator, inputs, outputs, intermediates=()):
    """Each output is a Tensor, or a type whose shape is then inferred."""
    if not all(isinstance(output, Tensor) for output in outputs):
        operands = Operands(
            [t and Spec(t.shape, t.type, t.data) for t in inputs], [t.type for t in intermediates]
        )
        types = [o.type if isinstance(o, Tensor) else _type(o) for o in outputs]
        results = operator.configure(operands, [Spec(None, type) for type in types])
        outputs = [
            o if isinstance(o, Tensor) else tensor([1 if n is None else n for n in shape or ()], o)
            for o, shape in zip(outputs, (r.known_shape for r in results), strict=True)
        ]
    return Node(operator, tuple(inputs), tuple(outputs), tuple(intermediates))


def single(operator, inputs, outputs, intermediates=()):
    """A model of one node. Its inputs are the operands that are neither constant nor variable."""
    only = node(operator, inputs, outputs, intermediates)
    free = dict.fromkeys(t for t in inputs if t and t.data is None and not t.is_variable)
    return model([only], free, only.outputs)


def random_type(rng, dtype):
    """8- and 16-bit types are quantized to span 1 to 16 in real units. Others are plain."""
    dtype = li.DType.of(dtype)
    if dtype not in ("int8", "uint8", "int16"):
        return li.TypeInfo(dtype)
    lowest, highest = dtype.limits
    zero_point = 0 if dtype == "int16" else int(rng.integers(lowest, highest + 1))
    return li.TypeInfo(dtype, 2 ** rng.uniform(0, 4) / (highest - lowest), zero_point)


def random_array(rng, shape, dtype):
    """Floats are standard normal. Integers cover their type up to 16 bits, and +-1000 past that."""
    dtype = dtype.dtype if isinstance(dtype, li.TypeInfo) else li.DType.of(dtype)
    if dtype.is_float:
        return np.asarray(rng.standard_normal(shape), dtype.numpy)
    lowest, highest = dtype.limits if dtype.is_integer else (0, 1)
    if dtype.bits > 16:
        lowest, highest = max(lowest, -1000), 1000
    return np.asarray(rng.integers(lowest, highest + 1, shape)).astype(dtype.numpy)
