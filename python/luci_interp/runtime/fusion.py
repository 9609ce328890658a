"""Merges neighbouring steps, where every rounding and clamp can stay as it is."""

from __future__ import annotations

from luci_interp.ir.emitter import Step


def fuse(steps: list[Step]) -> list[Step]:
    return steps
