"""A stand-in for `tflite_runtime.interpreter`, so that TFLite programs change one import."""

from luci_interp.tflite.interpreter import (
    Interpreter,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]
