"""Reads a model file into a Module."""

from __future__ import annotations

import os

from luci_interp.ir.graph import Module


def read_module(source: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Module:
    raise NotImplementedError
