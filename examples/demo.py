"""Calibrates, quantizes, runs and compares a small classifier of handwritten digits.

train_digits.py made the float model, and digits.py says where the images come from.
"""

import os
import sys
import textwrap
import time
import timeit
from functools import partial

import digits
import numpy as np

import luci_interp as li

SHOWN = 7
BOLD, RED, GREEN, CYAN = "1", "31", "32", "36"
IN_COLOUR = sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, style: str) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if IN_COLOUR else text


def step(title: str, code: str, *paragraphs: object) -> None:
    print(f"\n{styled(title, BOLD)}   {styled(code, CYAN)}")
    print(textwrap.indent("\n\n".join(map(str, paragraphs)), "  "))


def picture(image: np.ndarray) -> list[str]:
    """On a terminal each character is two square pixels in shades of grey."""
    if not IN_COLOUR:
        return ["".join(" .:*#"[round(4 * value)] for value in row) for row in image[..., 0]]
    greys = (232 + 23 * image[..., 0]).astype(int)
    return [
        "".join(styled("▀", f"38;5;{top};48;5;{bottom}") for top, bottom in pixels.T)
        for pixels in greys.reshape(4, 2, 8)
    ]


def gallery(data: digits.Digits, scores: np.ndarray) -> str:
    """A row of images, each over its prediction."""
    columns = []
    for image, label, row in zip(data.images[:SHOWN], data.labels, scores, strict=False):
        digit = row.argmax()
        caption = f"{digit}: {row.max():.0%}" if digit == label else f"{digit}, not {label}"
        columns.append(
            [*picture(image), styled(caption.center(8), GREEN if digit == label else RED)]
        )
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def predict(interpreter: li.Interpreter, images: np.ndarray) -> np.ndarray:
    return np.concatenate([interpreter.run(image[None], float_io=True)[0] for image in images])


def scoreboard(models: dict[str, li.Model], data: digits.Digits) -> str:
    lines = ["model    ISA          accuracy  file size  time per image"]
    for name, model in models.items():
        for isa in li.available_isas() if name == "int8" else li.available_isas()[:1]:
            interpreter = li.Interpreter(model, isa=isa, threads=1)
            accuracy = np.mean(predict(interpreter, data.images).argmax(1) == data.labels)
            run = partial(interpreter.run, data.images[:1], float_io=True)
            seconds = min(timeit.repeat(run, number=100, repeat=10)) / 100
            size = len(model.to_bytes("tflite")) / 1000
            lines.append(f"{name:9}{isa:13}{accuracy:8.1%}{size:8.1f} kB{seconds * 1e6:13.1f} us")
    return "\n".join(lines)


def main() -> None:
    training, held_out = digits.load()
    model = li.load(digits.FLOAT_MODEL)
    print(styled("luci_interp: from a float model to an integer one", BOLD))
    print(f"A classifier of {len(model.nodes)} layers, for handwritten digits of 8 x 8 pixels")
    print("(data by E. Alpaydin and C. Kaynak, from scikit-learn).")

    calibrate, quantize_model = li.calibrate, li.quantize_model  # Imported before the clock starts.
    start = time.perf_counter()
    ranged = calibrate(model, training.images)
    calibrated = time.perf_counter()
    small = quantize_model(ranged)
    quantized = time.perf_counter()
    step(
        "1. Calibrate",
        "ranged = li.calibrate(model, images)",
        f"{len(training.images)} training images in {(calibrated - start) * 1e3:.0f} ms",
    )
    step(
        "2. Quantize ",
        "small = li.quantize_model(ranged)",
        f"int8 in {(quantized - calibrated) * 1e3:.0f} ms; the input is {small.inputs[0].type}",
    )
    step(
        "3. Run      ",
        "li.run(small, image, float_io=True)",
        gallery(held_out, predict(li.Interpreter(small), held_out.images[:SHOWN])),
        f"On {len(held_out.images)} held-out images, with one thread:\n"
        + scoreboard({"float32": model, "int8": small}, held_out),
    )
    step(
        "4. Compare  ",
        "li.compare(model, small, images)",
        li.compare(model, small, held_out.images),
    )
    print("\nHigher dB are better. MAPE and top-5 are poor because tiny scores round to 0.")
    print("docs/tutorial.md goes on from here.")


if __name__ == "__main__":
    main()
