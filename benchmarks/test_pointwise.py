"""Single elementwise operators beside LiteRT with XNNPACK, as whole Python calls."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import luci_interp as li
from benchmarks.timing import interleaved
from tests.support.models import random_array, random_type

SHAPE = (1, 56, 56, 24)
ISAS = [isa for isa in li.available_isas() if isa != "scalar"] or ["scalar"]
# The operator, its dtype, and the shape of a second operand, which is a constant if it is smaller.
CASES = [
    *(
        (name, dtype, other)
        for name in ("add", "mul")
        for dtype in ("int8", "float32")
        for other in (SHAPE, SHAPE[-1:], ())
    ),
    ("add", "uint8", SHAPE),
    ("add", "int16", SHAPE),
    ("mul", "int16", SHAPE),
    ("add", "int32", SHAPE),
    ("prelu", "int8", SHAPE[-1:]),
    ("prelu", "float32", SHAPE[-1:]),
    ("squared_difference", "int8", SHAPE),
    ("div", "uint8", SHAPE),
    ("less", "float32", SHAPE),
    ("leaky_relu", "int16", None),
    ("hard_swish", "int8", None),
    ("logistic", "int16", None),
    *((name, "float32", None) for name in ("logistic", "tanh", "exp", "gelu", "sin", "hard_swish")),
]


def build(name, dtype, other):
    rng, g = np.random.default_rng(1), li.GraphBuilder()
    inputs = [random_array(rng, SHAPE, dtype)]
    operands = [g.input("a", SHAPE, random_type(rng, dtype))]
    if other is not None:
        type, values = random_type(rng, dtype), random_array(rng, other, dtype)
        values[(values == 0) | (values == type.zero_point)] = 1
        inputs += [values] * (other == SHAPE)
        operands.append(g.input("b", SHAPE, type) if other == SHAPE else g.constant(values, type))
    result = None if name in ("logistic", "less") else random_type(rng, dtype)
    return g.build([getattr(g, name)(*operands, type=result)]), inputs


def with_litert(model, inputs):
    peer = Interpreter(model_content=model.to_bytes("tflite"), num_threads=1)
    peer.allocate_tensors()
    indices = [detail["index"] for detail in peer.get_input_details()]
    last = peer.get_output_details()[0]["index"]

    def call():
        for index, x in zip(indices, inputs, strict=True):
            peer.set_tensor(index, x)
        peer.invoke()
        return peer.get_tensor(last)

    return call


def ours(model, inputs, isa):
    interpreter = li.Interpreter(model, threads=1, isa=isa)
    return lambda: interpreter.run(inputs)


def test_operators(capsys):
    lines = [
        f"{SHAPE}, microseconds on 1 thread".ljust(48)
        + "".join(f"{n:>12}" for n in (*ISAS, "LiteRT"))
    ]
    for name, dtype, other in CASES:
        model, inputs = build(name, dtype, other)
        calls = {isa: ours(model, inputs, isa) for isa in ISAS}
        seconds = interleaved(calls | {"LiteRT": with_litert(model, inputs)}, 0.3)
        title = f"{name} {dtype}" + f" with {other}" * (other is not None)
        lines.append(f"{title:48}" + "".join(f"{time * 1e6:12.1f}" for time in seconds.values()))
    with capsys.disabled():
        print("", *lines, sep="\n")
