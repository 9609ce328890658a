"""Finds the bytes of a model, and says what a file is when it is not one."""

from __future__ import annotations

import os

from luci_interp.errors import ModelError
from luci_interp.formats.schema import IDENTIFIERS, Format

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def read_source(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    with open(source, "rb") as file:
        return file.read()


def identify(data: bytes) -> Format:
    for format, identifier in IDENTIFIERS.items():
        if data[4:8] == identifier:
            return format
    raise ModelError("the file is not a .circle or .tflite model")
