"""circle-mpqsolver, with the flags that ONE gives it."""

from __future__ import annotations

import json
import os
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Literal

import luci_interp as li
from luci_interp.cli.one_tools import add_data_format, add_verbose, read_data, save_model
from luci_interp.cli.output import check_target
from luci_interp.cli.parsing import ONE_USAGE_STATUS, Parser, UsageError, command, open_model

_Side = Literal["front", "back"]


def _declare(parser: Parser) -> None:
    parser.add_argument("--input_model", required=True, help="a float model with recorded ranges")
    parser.add_argument("--output_model", required=True)
    parser.add_argument("--data", required=True, help="samples to measure the error on")
    add_data_format(parser, "--data_format")
    parser.add_argument(
        "--qerror_ratio",
        type=float,
        default=0.5,
        metavar="R",
        help="the error to meet: 0 is that of int16, and 1 that of uint8 (default: 0.5)",
    )
    parser.add_argument(
        "--bisection",
        required=True,
        type=str.lower,
        choices=("auto", "true", "false"),
        help="int16 at the front (true) or the back (false). auto takes the side where "
        "--visq_file has more error, and without one picks single layers by their measured effect",
    )
    parser.add_argument("--visq_file", metavar="FILE", help="visq's errors, for --bisection auto")
    for side in ("input", "output"):
        parser.add_argument(
            f"--{side}_dtype", default="uint8", metavar="DTYPE", help="default: uint8"
        )
    parser.add_argument(
        "--save_intermediate", metavar="DIR", help="write FinalConfiguration.mpq.json"
    )
    add_verbose(parser)
    parser.refuse(
        "--patterns",
        "--u8_layernorm_with_s16_variance",
        "--u8_softmax_with_s16_sub_exp",
        reason="use --bisection auto, which finds such layers by measuring",
    )


@command(
    _declare,
    "circle-mpqsolver --input_model ranged.circle --data data.h5 --bisection true \\\n"
    "      --output_model mixed.circle",
    ONE_USAGE_STATUS,
)
def circle_mpqsolver(arguments: Namespace) -> None:
    """Quantize a model to uint8, with enough layers in int16 to meet an error."""
    if not 0 <= arguments.qerror_ratio <= 1:
        raise UsageError(f"--qerror_ratio must be from 0 to 1, not {arguments.qerror_ratio}")
    if arguments.visq_file and arguments.bisection != "auto":
        warnings.warn("--visq_file has no effect without --bisection auto", RuntimeWarning, 1)
    check_target(arguments.output_model, (), [arguments.data, arguments.visq_file])
    model = open_model(arguments.input_model)
    side: _Side | None = "front" if arguments.bisection == "true" else "back"
    if arguments.bisection == "auto":
        side = _worse_side(model, arguments.visq_file) if arguments.visq_file else None
    if arguments.save_intermediate:
        os.makedirs(arguments.save_intermediate, exist_ok=True)
    result = li.search_mixed_precision(
        model,
        read_data(model, arguments.data, arguments.data_format),
        error_ratio=arguments.qerror_ratio,
        cut=side,
        dtype="uint8",
        input_types=arguments.input_dtype,
        output_types=arguments.output_dtype,
    )
    save_model(result.model, arguments.output_model, arguments.verbose)
    if arguments.save_intermediate:
        path = os.path.join(arguments.save_intermediate, "FinalConfiguration.mpq.json")
        result.save_config(path, model_path=arguments.input_model)
    print(result)


def _worse_side(model: li.Model, path: str) -> _Side:
    """The half of the nodes that has the greater sum of errors."""
    try:
        tables = json.loads(Path(path).read_bytes())["error"]
        known = {name: float(error) for table in tables for name, error in table.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise li.InputError(f'{path} is not visq\'s JSON, with a list "error": {error}') from None
    if not any(node.name in known for node in model.nodes):
        raise li.InputError(f"{path} names no layer of the model")
    errors = [known.get(node.name, 0) for node in model.nodes]
    half = len(errors) // 2
    return "front" if sum(errors[:half]) > sum(errors[half:]) else "back"
