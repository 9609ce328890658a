"""The exceptions that users catch."""

from collections.abc import Iterable


class LuciError(Exception):
    """Base of every error that this package raises on purpose."""


class ModelError(LuciError):
    """A model cannot be read, contradicts itself, or cannot be written."""


class UnsupportedError(LuciError):
    """A model or option is valid, but asks for something that is not implemented here."""


class InputError(LuciError, ValueError):
    """An array or argument does not fit the model or function that it was given to."""


class QuantizationError(LuciError, ValueError):
    """Quantization parameters are illegal, or a model cannot be quantized as asked."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known ones, if any are near."""
    import difflib

    near = difflib.get_close_matches(str(name), list(known))
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""


def located(error: LuciError, where: object) -> LuciError:
    """The same kind of error, with the node or tensor that it concerns in front."""
    return type(error)(f"{where}: {error}")
