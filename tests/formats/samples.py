"""Valid files, made without the package's writer, for tests to edit."""

import numpy as np

from tests.support.schema_objects import make, schema

INPUT = np.array([[1, -2, 3, 40]], np.int8)
CONSTANT = np.arange(6, dtype=np.int16).reshape(1, 2, 3)


def code(number, custom=None):
    return make(
        "OperatorCode",
        builtinCode=number,
        deprecatedBuiltinCode=min(number, 127),
        customCode=custom,
    )


def tensor(name, shape, type, scale=None, zero_point=None, **fields):
    quantization = scale and make("QuantizationParameters", scale=scale, zeroPoint=zero_point)
    type = getattr(schema.TensorType, type)
    return make("Tensor", name=name, shape=shape, type=type, quantization=quantization, **fields)


def operator(opcode, inputs, outputs, options, **values):
    return make(
        "Operator",
        opcodeIndex=opcode,
        inputs=inputs,
        outputs=outputs,
        builtinOptionsType=getattr(schema.BuiltinOptions, options),
        builtinOptions=make(options, **values),
    )


def sample():
    """x -> SQUEEZE -> flat -> SOFTMAX -> y, and a constant -> SQUEEZE -> z."""
    graph = make(
        "SubGraph",
        name="main",
        tensors=[
            tensor("x", [1, 4], "INT8", [0.1], [3]),
            tensor("flat", [4], "INT8", [0.1], [3]),
            tensor("y", [4], "INT8", [1 / 256], [-128]),
            tensor("constant", [1, 2, 3], "INT16", buffer=1),
            tensor("z", [2, 3], "INT16"),
        ],
        inputs=[0],
        outputs=[2, 4],
        operators=[
            operator(0, [0], [1], "SqueezeOptions", squeezeDims=[0]),
            operator(1, [1], [2], "SoftmaxOptions", beta=1.0),
            operator(0, [3], [4], "SqueezeOptions"),
        ],
    )
    signature = make(
        "SignatureDef",
        signatureKey="serve",
        inputs=[make("TensorMap", name="logits", tensorIndex=0)],
        outputs=[make("TensorMap", name=n, tensorIndex=i) for n, i in (("b", 4), ("a", 2))],
    )
    return make(
        "Model",
        version=3,
        description="a sample",
        operatorCodes=[code(43), code(25), code(118)],
        subgraphs=[graph],
        buffers=[
            make("Buffer", data=list(data)) for data in (b"", CONSTANT.tobytes(), b"1.5.0\0\xff")
        ],
        metadata=[make("Metadata", name="min_runtime_version", buffer=2)],
        signatureDefs=[signature],
    )


def branch(callee):
    """A subgraph that is one IF, both of whose branches are subgraph `callee`."""
    options = {"thenSubgraphIndex": callee, "elseSubgraphIndex": callee}
    return make(
        "SubGraph",
        tensors=[tensor("in", [], "BOOL"), tensor("out", [], "BOOL")],
        inputs=[0],
        outputs=[1],
        operators=[operator(2, [0, 0], [1], "IfOptions", **options)],
    )


def chain(length):
    """`length` SOFTMAX nodes in a row, whose tensors all have one name."""
    model = sample()
    model.signatureDefs = None
    graph = model.subgraphs[0]
    graph.tensors = [tensor("t", [1, 4], "FLOAT32")] * (length + 1)
    graph.operators = [operator(1, [i], [i + 1], "SoftmaxOptions", beta=1.0) for i in range(length)]
    graph.outputs = [length]
    return model
