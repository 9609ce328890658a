"""The reference kernels of current LiteRT, for what the oracle lacks or gets wrong."""

import pytest

import luci_interp as li


def run(model, inputs):
    """`inputs` is a list of arrays. The model starts from its initial state."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(
        model_content=model if isinstance(model, bytes) else li.load(model).to_bytes("tflite"),
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
