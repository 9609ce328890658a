"""Runs models in tflite-runtime, on behalf of oracle.py, in the oracle's own environment."""

import os
import pickle
import sys

import numpy as np


def pack(arrays):
    """The two ends have different versions of NumPy, whose pickles do not mix."""
    return [(array.dtype.name, array.shape, array.tobytes()) for array in map(np.asarray, arrays)]


def unpack(packed):
    return [np.frombuffer(data, dtype).reshape(shape).copy() for dtype, shape, data in packed]


def run_sequence(content, samples):
    from tflite_runtime.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    for sample in map(unpack, samples):
        ports = list(zip(interpreter.get_input_details(), sample, strict=True))
        for port, array in ports:
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
        interpreter.allocate_tensors()
        for port, array in ports:
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        yield pack(_read(interpreter, port) for port in interpreter.get_output_details())


def _read(interpreter, port):
    # get_tensor refuses an empty tensor.
    if 0 in port["shape"]:
        return np.empty(port["shape"], port["dtype"])
    return interpreter.get_tensor(port["index"])


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Kernels print.
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            reply = list(run_sequence(*request))
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
