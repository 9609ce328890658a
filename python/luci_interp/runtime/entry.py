"""A way into a model: a graph, and the rules by which a caller's arrays become its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from luci_interp.errors import InputError, suggest
from luci_interp.ir.dtypes import Array
from luci_interp.ir.graph import Graph, Module, Tensor
from luci_interp.ir.type_info import TypeInfo
from luci_interp.runtime.float_io import with_float_io
from luci_interp.text import counted

Inputs = Array | Sequence[Any] | Mapping[str, Any]


class Entry:
    """The main graph, or that of `signature`."""

    def __init__(self, module: Module, signature: str | None, float_io: bool) -> None:
        keys = [known.key for known in module.signatures]
        if signature is not None and signature not in keys:
            raise InputError(f"the model has no signature {signature!r}; it has {keys}")
        index = 0 if signature is None else module.signatures[keys.index(signature)].graph
        graph = module.graphs[index]
        self.graph: Graph = with_float_io(graph) if float_io else graph
        self.shapes = [tensor.shape for tensor in graph.inputs]
        self._positions = {tensor.name: position for position, tensor in enumerate(graph.inputs)}
        for known in module.signatures:
            if known.key == signature:
                self._positions |= dict(known.inputs)
            elif known.graph == index:
                self._positions = dict(known.inputs) | self._positions

    def arrays(self, inputs: Inputs) -> list[Array]:
        """The inputs in graph order: dense, aligned, and of the graph's dtypes."""
        return list(map(_converted, self._given(inputs), self.graph.inputs))

    def stored_or_real(self, inputs: Inputs) -> list[Array]:
        """Like `arrays`, but a quantized input that gets another dtype stays real, in float32."""
        arrays = []
        for value, tensor in zip(self._given(inputs), self.graph.inputs, strict=True):
            is_stored = isinstance(value, np.ndarray | np.generic) and (
                value.dtype.name == tensor.type.dtype
            )
            if tensor.type.is_quantized and not is_stored:
                tensor = Tensor(tensor.name, tensor.shape, TypeInfo("float32"))
            arrays.append(_converted(value, tensor))
        return arrays

    def _given(self, inputs: Inputs) -> Sequence[Any]:
        tensors = self.graph.inputs
        if isinstance(inputs, list | tuple):
            given = inputs
        elif isinstance(inputs, np.ndarray):
            given = [inputs]
        elif isinstance(inputs, Mapping):
            given = self._ordered(inputs)
        else:
            given = list(inputs) if _is_sequence(inputs) else [inputs]
        if len(given) != len(tensors):
            raise InputError(
                f"the model takes {counted(len(tensors), 'input')}, "
                f"{[tensor.name for tensor in tensors]}, but got {len(given)}"
                + "; a list holds one array for each input, so put the values of one input in a "
                "NumPy array" * (len(tensors) == 1 < len(given))
            )
        return given

    def _ordered(self, inputs: Mapping[str, Any]) -> list[Any]:
        names: dict[int, str] = {}
        for name in inputs:
            if name not in self._positions:
                raise InputError(
                    f"the model has no input {name!r}; it has {list(self._positions)}"
                    + suggest(name, self._positions)
                )
            if (other := names.setdefault(self._positions[name], name)) != name:
                raise InputError(f"{other!r} and {name!r} name the same input")
        if len(names) < len(self.shapes):
            missing = [t.name for i, t in enumerate(self.graph.inputs) if i not in names]
            raise InputError(f"the inputs {missing} are missing; only {list(inputs)} were given")
        return [inputs[names[position]] for position in range(len(names))]


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview)


def _converted(value: Any, tensor: Tensor) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"input {tensor.name!r} is not an array: {error}") from None
    wanted = tensor.type.dtype.numpy
    if array.dtype == wanted and array.flags.c_contiguous and array.flags.aligned:
        return array
    if cause := _dtype_mismatch(array.dtype, tensor):
        found = type(value).__name__ if array.dtype.kind == "O" else array.dtype.name
        raise InputError(f"input {tensor.name!r} is {tensor.type}, but got {found}; {cause}")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array(array, wanted, order="C")


def _dtype_mismatch(given: np.dtype[Any], tensor: Tensor) -> str | None:
    """Why `given` cannot be converted, or None if it can."""
    wanted = tensor.type.dtype.numpy
    if wanted.kind == "c" and given.kind in "biufc":
        return None
    if given.kind not in "biuf":
        return "give an array of real numbers"
    if wanted.kind == "f" or given.name == wanted.name:
        return None
    if not tensor.type.is_quantized:
        safe = np.can_cast(given, wanted, "safe")
        return (
            None if safe else f"that cast can change values, so make it: np.asarray(x, np.{wanted})"
        )
    if given.kind == "f":
        return "pass float_io=True to have real values quantized, or give the stored integers"
    if (given.name, wanted.name) == ("uint8", "int8"):
        return (
            "uint8 pixels usually need 128 subtracted: (x.astype(np.int16) - 128).astype(np.int8). "
            "Or give real values and pass float_io=True"
        )
    return f"give the stored values as {wanted}, or give real values and pass float_io=True"
