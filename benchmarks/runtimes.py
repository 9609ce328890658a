"""One whole call of each runtime: inputs in, inference, and fresh outputs out."""

import sys

from ai_edge_litert.interpreter import Interpreter, OpResolverType

import luci_interp as li


def ours(case, threads=1, isa=None):
    interpreter = li.Interpreter(case.model_path, threads=threads, isa=isa)
    inputs = case.inputs[0]
    case.check(0, interpreter.run(inputs))
    return lambda: interpreter.run(inputs)


def litert(case, threads=1, resolver=OpResolverType.AUTO):
    """By default LiteRT gives XNNPACK all that it takes."""
    options = {"num_threads": threads, "experimental_op_resolver_type": resolver}
    try:
        interpreter = Interpreter(str(case.model_path), **options)
    except ValueError:  # It refuses biases with a wrong quantized axis, which saving corrects.
        content = li.load(case.model_path).to_bytes("tflite")
        interpreter = Interpreter(model_content=content, **options)
    interpreter.allocate_tensors()
    ports = [details["index"] for details in interpreter.get_input_details()]
    inputs = list(zip(ports, case.inputs[0], strict=True))
    outputs = [details["index"] for details in interpreter.get_output_details()]

    def call():
        for index, array in inputs:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def litert_reference(case):
    return litert(case, resolver=OpResolverType.BUILTIN_REF)


def openvino(case):
    """None if OpenVINO cannot compile the model."""
    # Without this module, OpenVINO sends no usage reports.
    sys.modules["openvino_telemetry"] = None
    from openvino import Core

    options = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}
    try:
        request = Core().compile_model(case.model_path, "CPU", options).create_infer_request()
    except RuntimeError:
        return None
    inputs = case.inputs[0]
    return lambda: request.infer(inputs, share_inputs=True)
