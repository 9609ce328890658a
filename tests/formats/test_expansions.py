"""Operators that the reader replaces with builtin ones."""

import struct

import numpy as np
import pytest

import luci_interp as li
from tests.support import checks, graphs, models, oracle
from tests.support.schema_objects import make, pack, unpack

X = graphs.port((2, 3))


def call(g, index, *arguments, results=1):
    """An IF, for `with_composites` to replace."""
    return g.branch(True, *arguments, graphs=(index, index), out=[X] * results)


def with_composites(*functions):
    file = unpack(graphs.module(*functions).to_bytes("tflite"))
    file.operatorCodes.append(make("OperatorCode", builtinCode=206, deprecatedBuiltinCode=127))
    for node in (node for graph in file.subgraphs for node in graph.operators or ()):
        if (index := getattr(node.builtinOptions, "thenSubgraphIndex", None)) is not None:
            node.opcodeIndex, node.inputs = len(file.operatorCodes) - 1, node.inputs[1:]
            node.builtinOptionsType, node.builtinOptions, node.builtinOptions2Type = 0, None, 21
            node.builtinOptions2 = make(
                "StableHLOCompositeOptions", name="scaled", decompositionSubgraphIndex=index
            )
    return pack(file)


def test_composites_become_their_subgraphs(rng):
    data = with_composites(
        graphs.subgraph(lambda g, x: call(g, 1, *call(g, 2, x), results=2), X),
        graphs.subgraph(lambda g, x: (g("ADD", *call(g, 2, x), 1.0), x), X),
        graphs.subgraph(lambda g, x: g("MUL", x, 3.0), X),
    )
    model, x = li.load(data), models.random_array(rng, X.shape, "float32")
    assert [node.op for node in model.nodes] == ["MUL", "MUL", "ADD", "RESHAPE"]
    expected = [x * 3 * 3 + 1, x * 3]
    checks.assert_outputs(model, [x], expected)
    checks.assert_same(oracle.run(model, x), expected)
    small = li.quantize_model(model, [x])
    checks.assert_same(li.run(small, x, float_io=True), expected, atol=0.5)


def test_composites_that_recurse_or_multiply_are_refused():
    with pytest.raises(li.ModelError, match="recursively"):
        li.load(with_composites(graphs.subgraph(lambda g, x: call(g, 0, x), X)))
    doubling = [
        graphs.subgraph(lambda g, x, i=i: call(g, i, *call(g, i, x)), X) for i in range(1, 40)
    ]
    with pytest.raises(li.ModelError, match="so often"):
        li.load(with_composites(*doubling, graphs.subgraph(lambda g, x: g("NEG", x), X)))


@pytest.mark.parametrize(("padding", "size"), [("same", 8), ("valid", 9)])
def test_mediapipes_transposed_convolution(rng, padding, size):
    g = li.GraphBuilder()
    x, weights, bias = (
        models.random_array(rng, shape, "float32") for shape in [(1, 4, 4, 3), (2, 3, 3, 3), (2,)]
    )
    image = g.input("x", x.shape, "float32")
    options = {"padding": padding, "stride_h": 2, "stride_w": 2}
    builtin = g.build([g.transpose_conv([1, size, size, 2], weights, image, bias, **options)])
    file = unpack(builtin.to_bytes("tflite"))
    file.operatorCodes[0] = make(
        "OperatorCode", deprecatedBuiltinCode=32, customCode="Convolution2DTransposeBias"
    )
    (node,) = file.subgraphs[0].operators
    node.inputs = node.inputs[[2, 1, 3]]
    node.builtinOptionsType, node.builtinOptions = 0, None
    node.customOptions = np.frombuffer(struct.pack("<3i", 1 + (padding == "valid"), 2, 2), "uint8")
    checks.assert_outputs(pack(file), [x], oracle.run(builtin, x), atol=1e-5)
    node.customOptions = node.customOptions[:8]
    with pytest.raises(li.ModelError, match="Convolution2DTransposeBias"):
        li.load(pack(file))
