"""Places temporary buffers in one arena.

Steps are visited in order. A buffer takes the smallest free gap that fits when it is first used,
or else the top of the arena, and returns its space after its last use.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from luci_interp.ir.emitter import Step
from luci_interp.ir.view import Buffer

_ALIGNMENT = 64


def plan_arena(steps: Sequence[Step]) -> tuple[dict[Buffer, int], int]:
    """Return each temporary's offset, and the arena's size."""
    used = [
        [v.buffer for v in (*step.inputs, *step.outputs) if v.buffer.role == "temporary"]
        for step in steps
    ]
    last_use = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    space = _Space()
    offsets: dict[Buffer, int] = {}
    for index, buffers in enumerate(used):
        sizes = {buffer: -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT for buffer in buffers}
        for buffer, size in sizes.items():
            if buffer not in offsets:
                offsets[buffer] = space.take(size)
        for buffer, size in sizes.items():
            if last_use[buffer] == index:
                space.give_back(offsets[buffer], size)
    return offsets, space.peak


class _Space:
    def __init__(self) -> None:
        self.peak = 0
        self._top = 0
        self._gaps: list[tuple[int, int]] = []  # (start, size), sorted, never adjacent.

    def take(self, size: int) -> int:
        fitting = [(room, index) for index, (_, room) in enumerate(self._gaps) if room >= size]
        if not fitting:
            self._top += size
            self.peak = max(self.peak, self._top)
            return self._top - size
        room, index = min(fitting)
        start = self._gaps[index][0]
        self._gaps[index : index + 1] = [(start + size, room - size)] if room > size else []
        return start

    def give_back(self, start: int, size: int) -> None:
        if not size:
            return
        index = bisect.bisect(self._gaps, (start, 0))
        if index < len(self._gaps) and self._gaps[index][0] == start + size:
            size += self._gaps.pop(index)[1]
        if index and sum(self._gaps[index - 1]) == start:
            index -= 1
            start, before = self._gaps.pop(index)
            size += before
        if start + size == self._top:
            self._top = start
        else:
            self._gaps.insert(index, (start, size))
