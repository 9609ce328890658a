"""Merges neighbouring steps, where every rounding and clamp can stay as it is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from luci_interp.ir.dtypes import DType
from luci_interp.ir.emitter import Step
from luci_interp.ir.type_info import TypeInfo
from luci_interp.ir.view import Buffer, View

_SIGN_FLIP = bytes(value ^ 0x80 for value in range(256))


def fuse(steps: list[Step]) -> list[Step]:
    """Rewrites `steps` in place, and returns those that are left."""
    flow = _Flow(steps)
    for primitive, rule in _RULES.items():
        steps = [step for step in steps if step.primitive != primitive or not rule(flow, step)]
    _mark_private_bytes(flow)
    return steps


class _Flow:
    """Which steps write and read each buffer."""

    def __init__(self, steps: list[Step]) -> None:
        self.position = {step: index for index, step in enumerate(steps)}
        self.writers: defaultdict[Buffer, list[Step]] = defaultdict(list)
        self.readers: defaultdict[Buffer, dict[Step, None]] = defaultdict(dict)
        for step in steps:
            for view in step.inputs:
                self.readers[view.buffer][step] = None
            for view in step.outputs:
                self.writers[view.buffer].append(step)

    def is_made_by(self, view: View, step: Step) -> bool:
        """Whether `view` is a whole temporary that only `step` writes, before any step reads it."""
        buffer = view.buffer
        return (
            buffer.role == "temporary"
            and view.fills_buffer
            and self.writers[buffer] == [step]
            and all(self.position[other] > self.position[step] for other in self.readers[buffer])
        )

    def consumers(self, step: Step) -> list[Step]:
        """The steps that read the result of `step`, if they could read its input in its place."""
        source, result = step.inputs[0].buffer, step.outputs[0]
        writers = self.writers[source]
        is_final = not writers or self.position[writers[-1]] < self.position[step]
        if source.role == "state" or not is_final or not self.is_made_by(result, step):
            return []
        return list(self.readers[result.buffer])

    def bypass(self, step: Step, consumers: list[Step]) -> None:
        """Note that `consumers` now read the input of `step`, which is gone."""
        readers, result = self.readers[step.inputs[0].buffer], step.outputs[0].buffer
        del readers[step], self.readers[result], self.writers[result]
        readers.update(dict.fromkeys(consumers))


def _convolves(step: Step, buffer: Buffer) -> bool:
    """Whether `buffer` is the data of a convolution, and none of its other operands."""
    others = (*step.inputs[1:], *step.outputs)
    return step.primitive == "convolution" and all(view.buffer is not buffer for view in others)


def _fuse_padding(flow: _Flow, pad: Step) -> bool:
    """A convolution pads rows and columns with real zero by itself."""
    (x,), (y,), before = pad.inputs, pad.outputs, pad.attributes["before"]
    if x.rank != 4 or not x.size or not x.is_dense or x.shape[::3] != y.shape[::3]:
        return False
    consumers = flow.consumers(pad)
    if not consumers or not all(
        _convolves(step, y.buffer)
        and (step.inputs[0].shape, step.inputs[0].strides) == (y.shape, y.strides)
        and step.inputs[0].dtype is y.dtype
        and step.attributes.get("x_zero", 0) == pad.attributes["value"]
        for step in consumers
    ):
        return False
    for step in consumers:
        top, left = step.attributes["before"]
        step.inputs[0] = x
        step.attributes["before"] = top + before[1], left + before[2]
    flow.bypass(pad, consumers)
    return True


def _fuse_table(flow: _Flow, lookup: Step) -> bool:
    """Tables compose, and a convolution reads int8 and uint8 alike."""
    (x, table), (y,) = lookup.inputs, lookup.outputs
    consumers = flow.consumers(lookup) if x.is_dense else []
    only_flips = table.value.tobytes() == _SIGN_FLIP
    if not consumers or not all(
        step.primitive == "lookup" or (only_flips and _convolves(step, y.buffer))
        for step in consumers
    ):
        return False
    for step in consumers:
        read = step.inputs[0]
        type = x.type
        if step.primitive == "lookup":
            second = step.inputs[1]
            composed = second.value[table.value.view(np.uint8)]
            step.inputs[1] = View.of_array("constant", composed, second.type)
        else:
            is_signed = read.dtype is DType.INT8
            type = TypeInfo("uint8" if is_signed else "int8")
            step.attributes["x_zero"] += 128 if is_signed else -128
        step.inputs[0] = View(x.buffer, read.shape, type, x.offset + read.offset, read.strides)
    flow.bypass(lookup, consumers)
    return True


def _fuse_clamp(flow: _Flow, unary: Step) -> bool:
    """A float clamp joins the one that ends the step before it."""
    (x,), (y,) = unary.inputs, unary.outputs
    if unary.attributes["kind"] != "identity" or len(flow.writers[x.buffer]) != 1:
        return False
    (maker,) = flow.writers[x.buffer]
    if not (
        maker.primitive in ("convolution", "binary")
        and x.dtype is maker.outputs[0].dtype is DType.FLOAT32
        and x.fills_buffer
        and flow.is_made_by(maker.outputs[0], maker)
        and list(flow.readers[x.buffer]) == [unary]
        and flow.is_made_by(y, unary)
    ):
        return False
    bounds = {"lowest": -math.inf, "highest": math.inf}
    lowest, highest = (unary.attributes.get(key, bound) for key, bound in bounds.items())
    for key, bound in bounds.items():
        maker.attributes[key] = min(max(maker.attributes.get(key, bound), lowest), highest)
    maker.outputs[0] = y.reshape(maker.outputs[0].shape)
    flow.writers[y.buffer] = flow.writers.pop(x.buffer)
    del flow.readers[x.buffer]
    return True


# Each rule returns whether its step is gone. Padding goes first, to bring tables to convolutions.
_RULES: dict[str, Callable[[_Flow, Step], bool]] = {
    "pad": _fuse_padding,
    "lookup": _fuse_table,
    "unary": _fuse_clamp,
}


def _mark_private_bytes(flow: _Flow) -> None:
    """Bytes that pass between convolutions alone can have the sign that the CPU multiplies."""
    for buffer, writers in flow.writers.items():
        readers = flow.readers[buffer]
        if (
            buffer.role == "temporary"
            and writers
            and all(_convolves(step, buffer) for step in readers)
            and all(step.primitive == "convolution" for step in writers)
            and {s.outputs[0].dtype for s in writers} | {s.inputs[0].dtype for s in readers}
            in ({DType.INT8}, {DType.UINT8})
        ):
            for step in writers:
                step.attributes["private_y"] = True
            for step in readers:
                step.attributes["private_x"] = True
