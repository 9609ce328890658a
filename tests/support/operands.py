"""Runs one operator on arrays that end at a guard page."""

import numpy as np

import luci_interp as li
from luci_interp.ir.graph import Tensor
from luci_interp.ir.operator import REGISTRY
from luci_interp.ir.spec import Operands, Spec
from tests.support import checks, models, oracle

QUANTIZED = ("int8", "uint8", "int16")
NUMBERS = ("float32", *QUANTIZED, "int32", "int64")
ALL = (*NUMBERS, "bool", "float16", "float64", "uint16", "uint32", "uint64")

# Around the widths of vectors and tiles.
_EDGES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 21, 31, 32, 33, 63, 64, 65, 130)


class Fed:
    """An operand that is an input of the model. Any other is a constant."""

    def __init__(self, array, type=None):
        sample = models.constant(array, type)
        self.array, self.type, self.shape = sample.data, sample.type, sample.shape
        self.tensor = models.tensor(self.shape, self.type)


def random(rng, shape, type):
    """`type` is a TypeInfo, or a dtype that gets a random quantization."""
    type = type if isinstance(type, li.TypeInfo) else models.random_type(rng, type)
    return Fed(models.random_array(rng, shape, type), type)


def edge(rng):
    return int(rng.choice(_EDGES))


def odd_shape(rng, rank):
    """Small sizes, but for up to two that lie around an edge."""
    shape = rng.integers(1, 5, rank)
    for _ in range(min(rank, 2)):
        shape[rng.integers(rank)] = edge(rng)
    return tuple(shape.tolist())


class Call:
    """A model of one node. `out` is the type of its outputs, by default that of the first Fed."""

    def __init__(self, name, *operands, out=None, count=1, **options):
        fed = [operand for operand in operands if isinstance(operand, Fed)]
        out = out or fed[0].type
        self.model = models.single(
            REGISTRY[name](**options),
            [_tensor(operand) for operand in operands],
            out if isinstance(out, list) else [out] * count,
        )
        self.inputs = [checks.guarded(operand.array) for operand in dict.fromkeys(fed)]

    def run(self, **options):
        return li.Interpreter(self.model, **options).run(self.inputs)

    def gives(self, *expected, **options):
        checks.assert_outputs(self.model, self.inputs, expected, **options)
        self._check_partial_inference([np.shape(array) for array in expected])

    def _check_partial_inference(self, shapes):
        """Whatever is hidden from `configure`, what it still states must be true."""
        (node,) = self.model.nodes
        rng = np.random.default_rng(len(node.outputs[0].shape) + sum(a.size for a in self.inputs))
        for _ in range(4):
            inputs = Operands(_blurred(rng, tensor) for tensor in node.inputs)
            results = node.operator.configure(inputs, [Spec(None, t.type) for t in node.outputs])
            for result, shape in zip(results, shapes, strict=True):
                if result.known_shape is not None:
                    pairs = zip(result.shape, shape, strict=True)
                    assert all(stated in (None, size) for stated, size in pairs)

    def matches_oracle(self, **tolerances):
        self.gives(*oracle.run(self.model, self.inputs), **tolerances)


def _blurred(rng, tensor):
    if rng.random() < 0.5:
        return Spec(tensor.shape, tensor.type, tensor.data)
    shape = tuple(size if rng.random() < 0.6 else None for size in tensor.shape)
    return Spec(shape if rng.random() < 0.8 else None, tensor.type if rng.random() < 0.8 else None)


def _tensor(operand):
    if isinstance(operand, Fed):
        return operand.tensor
    return operand if isinstance(operand, Tensor) else models.constant(operand)
