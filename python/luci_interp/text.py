"""Numbers and names as text."""

from __future__ import annotations

from collections.abc import Sequence

_NAME_WIDTH = 48


def printable(name: str) -> str:
    """Control characters become escapes, so that a name cannot move a cursor or break a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def short(name: str, width: int = _NAME_WIDTH) -> str:
    """Converters join the names of fused nodes, and either end may be what tells two apart."""
    text, half = printable(name), (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"


def decibels(value: float) -> str:
    return "exact" if value == float("inf") else f"{value:.1f}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def span(limits: tuple[float, float] | None) -> str:
    return f"{limits[0]:.3g} to {limits[1]:.3g}" if limits else "-"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """`alignment` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignment, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
