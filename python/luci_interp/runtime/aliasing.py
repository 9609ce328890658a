"""Removes dense copies, by placing one buffer inside the other."""

from __future__ import annotations

from collections import defaultdict

from luci_interp.ir.emitter import Step
from luci_interp.ir.view import Buffer, View


def remove_copies(steps: list[Step]) -> list[Step]:
    """Make a reshape share its input's memory, and a producer write straight into a result."""
    writes: defaultdict[Buffer, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        for view in step.outputs:
            writes[view.buffer].append(index)
    homes: dict[Buffer, tuple[Buffer, int]] = {}

    def moved(view: View) -> View:
        buffer, offset = view.buffer, view.offset
        while buffer in homes:
            buffer, shift = homes[buffer]
            offset += shift
        if buffer is view.buffer:
            return view
        return View(buffer, view.shape, view.type, offset, view.strides)

    def merge(index: int, source: View, target: View) -> bool:
        if "state" in (source.buffer.role, target.buffer.role) or source.buffer is target.buffer:
            return False
        if not (source.is_dense and target.is_dense) or any(
            later > index for later in writes[source.buffer][-1:]
        ):
            return False
        if _is_whole_temporary(target) and writes[target.buffer] == [index]:
            homes[target.buffer] = source.buffer, source.offset
            return True
        # Nothing else may write the target's bytes, or read them before they are due.
        others = [moved(v) for i in writes[target.buffer] if i != index for v in steps[i].outputs]
        if not _is_whole_temporary(source) or len(others) > _MAX_PARTS:
            return False
        if any(other.buffer is target.buffer and _may_overlap(other, target) for other in others):
            return False
        homes[source.buffer] = target.buffer, target.offset
        writes[target.buffer] = sorted(writes[target.buffer] + writes[source.buffer])
        return True

    kept = [
        step
        for index, step in enumerate(steps)
        if step.primitive != "copy"
        or not merge(index, moved(step.inputs[0]), moved(step.outputs[0]))
    ]
    for step in kept:
        step.inputs = [moved(view) for view in step.inputs]
        step.outputs = [moved(view) for view in step.outputs]
    return kept


# Keeps planning linear for a buffer that is written in very many pieces.
_MAX_PARTS = 64


def _is_whole_temporary(view: View) -> bool:
    return view.buffer.role == "temporary" and view.fills_buffer


def _may_overlap(a: View, b: View) -> bool:
    return not a.is_dense or (a.offset < b.offset + b.nbytes and b.offset < a.offset + a.nbytes)
