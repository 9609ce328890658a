"""A comparison as one HTML page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files

from luci_interp.analysis.layer_stats import LayerError
from luci_interp.analysis.plots import distribution, error_by_depth
from luci_interp.analysis.report import OUTPUT_HEADINGS, Comparison, output_cells
from luci_interp.text import counted, decibels, percent, printable, short, span

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Model comparison</title>"""

_DEPTH_NOTE = """<p>Higher is better; 6 dB is one bit.
<span class="key own">own: the layer alone, fed exact values</span>
<span class="key accumulated">accumulated</span> <span class="key outside">clipped</span></p>"""

_DISTRIBUTION_NOTE = """<p>The reference's values, worst layer first, with counts on a logarithmic
scale. The shaded band is what the quantized type can hold: bars outside it are clipped, and a band
that is mostly empty wastes steps.</p>"""

# More than these are in the table only, so that a page of a thousand layers stays light.
_MOST_FIGURES = 200


def page(report: Comparison) -> str:
    style = files("luci_interp.analysis").joinpath("page.css").read_text("utf-8")
    parts = [_HEAD, f"<style>\n{style}</style></head><body>", *_body(report), "</body></html>\n"]
    return "\n".join(parts)


def _body(report: Comparison) -> Iterator[str]:
    yield "<h1>Model comparison</h1>"
    yield f"<p>The second model against the first, over {counted(report.samples, 'sample')}.</p>"
    yield f'<div class="cards">{"".join(_cards(report))}</div>'
    yield "<h2>Outputs</h2>"
    outputs = {
        f"output-{index}": (_name(output.name), *map(escape, output_cells(output)))
        for index, output in enumerate(report.outputs)
    }
    yield _table(("output", *OUTPUT_HEADINGS), outputs, text_columns=1)
    if not report.layers:
        return
    yield f"<h2>Error by depth</h2>{_DEPTH_NOTE}{error_by_depth(report.layers)}"
    if plotted := [layer for layer in report.layers if layer.range][:_MOST_FIGURES]:
        yield f"<h2>Distributions against their ranges</h2>{_DISTRIBUTION_NOTE}"
        yield f'<div class="figures">{"".join(map(_figure, plotted))}</div>'
    yield "<h2>Layers, worst first</h2>"
    headings = ("layer", "op", "type", "depth", "own dB", "accum. dB", "clipped", "range", "seen")
    rows = {f"layer-{layer.depth}": _layer_cells(layer) for layer in report.layers}
    yield _table(headings, rows, text_columns=3)


def _cards(report: Comparison) -> Iterator[str]:
    def card(title: str, value: str, name: str) -> str:
        return (
            f"<div><small>{title}</small><b>{escape(value)}</b><small>{_name(name)}</small></div>"
        )

    if report.outputs:
        output = min(report.outputs, key=lambda output: output.sqnr_db)
        yield card("Lowest output SQNR", _level(output.sqnr_db), output.name)
        yield card("Top-1 match", percent(output.top1_match), output.name)
    if report.layers:
        yield card(
            "Worst layer on its own", _level(report.layers[0].own_sqnr_db), report.layers[0].name
        )
        most = max(report.layers, key=lambda layer: layer.clipped)
        yield card("Most clipped", percent(most.clipped), most.name if most.clipped else "")


def _figure(layer: LayerError) -> str:
    facts = f"depth {layer.depth}, {_level(layer.own_sqnr_db)}"
    facts += f", {percent(layer.clipped)} clipped" * bool(layer.clipped)
    caption = f"<b>{_name(layer.name)}</b><small>{escape(facts)}</small>"
    return f"<figure><figcaption>{caption}</figcaption>{distribution(layer)}</figure>"


def _layer_cells(layer: LayerError) -> tuple[str, ...]:
    cells = (
        layer.op,
        layer.dtype,
        str(layer.depth),
        decibels(layer.own_sqnr_db),
        decibels(layer.accumulated_sqnr_db),
        percent(layer.clipped),
        span(layer.range),
        span(layer.observed),
    )
    return _name(layer.name, 24), *map(escape, cells)


def _level(sqnr_db: float) -> str:
    return decibels(sqnr_db) + " dB" * (sqnr_db != float("inf"))


def _name(name: str, width: int = 30) -> str:
    return f'<span title="{escape(printable(name))}">{escape(short(name, width))}</span>'


def _table(headings: Sequence[str], rows: Mapping[str, Sequence[str]], text_columns: int) -> str:
    """`rows` maps ids to cells of markup."""

    def cells(tag: str, row: Sequence[str]) -> str:
        return "".join(
            f'<{tag} class="{"left" if column < text_columns else "right"}">{cell}</{tag}>'
            for column, cell in enumerate(row)
        )

    body = "\n".join(f'<tr id="{id}">{cells("td", row)}</tr>' for id, row in rows.items())
    return f'<div class="scroll"><table><tr>{cells("th", headings)}</tr>\n{body}</table></div>'
