"""Trains the demo's classifier in NumPy, and saves it in float and in int8.

Usage: python examples/train_digits.py [FOLDER]
"""

import sys
from pathlib import Path

import digits
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import luci_interp as li

Weights = dict[str, np.ndarray]

SHAPES = {"conv1": (16, 3, 3, 1), "conv2": (32, 3, 3, 16), "hidden": (32, 128), "logits": (10, 32)}
EPOCHS, BATCH, RATE = 20, 32, 0.005


def build(weights: Weights) -> li.Model:
    def layer(name: str) -> tuple[np.ndarray, np.ndarray]:
        return weights[name].reshape(SHAPES[name]), weights[f"{name}_bias"]

    g = li.GraphBuilder()
    x = g.input("image", (1, 8, 8, 1), li.TypeInfo("float32"))
    x = g.conv_2d(x, *layer("conv1"), padding="valid", activation="relu", name="conv1")
    x = g.conv_2d(x, *layer("conv2"), padding="valid", activation="relu", name="conv2")
    x = g.average_pool_2d(x, filter_height=2, filter_width=2, stride_h=2, stride_w=2, name="pool")
    x = g.fully_connected(x, *layer("hidden"), activation="relu", name="hidden")
    x = g.fully_connected(x, *layer("logits"), name="logits")
    return g.build([g.softmax(x, name="scores")])


def patches(x: np.ndarray) -> np.ndarray:
    """Each 3 x 3 window as a row, which turns a convolution into a matrix product."""
    windows = sliding_window_view(x, (3, 3), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
    return windows.reshape(-1, 9 * x.shape[3])


def gradients(weights: Weights, images: np.ndarray, labels: np.ndarray) -> Weights:
    """Of the mean cross-entropy."""
    inputs: Weights = {}
    found: Weights = {}

    def forward(name: str, x: np.ndarray) -> np.ndarray:
        inputs[name] = x
        return x @ weights[name].T + weights[f"{name}_bias"]

    def backward(name: str, slope: np.ndarray) -> np.ndarray:
        found[name], found[f"{name}_bias"] = slope.T @ inputs[name], slope.sum(0)
        return slope @ weights[name]

    conv1 = forward("conv1", patches(images)).clip(0)
    conv2 = forward("conv2", patches(conv1.reshape(-1, 6, 6, 16))).clip(0)
    pool = conv2.reshape(-1, 2, 2, 2, 2, 32).mean((2, 4)).reshape(-1, 128)
    hidden = forward("hidden", pool).clip(0)
    logits = forward("logits", hidden)

    slope = np.exp(logits - logits.max(1, keepdims=True))
    slope /= slope.sum(1, keepdims=True)
    slope[np.arange(len(labels)), labels] -= 1
    slope = backward("logits", slope / len(labels))
    slope = backward("hidden", slope * (hidden > 0))
    slope = slope.reshape(-1, 2, 2, 32).repeat(2, 1).repeat(2, 2).reshape(-1, 32) / 4
    windows = backward("conv2", slope * (conv2 > 0)).reshape(-1, 4, 4, 3, 3, 16)
    slope = np.zeros((len(images), 6, 6, 16), np.float32)
    for row, column in np.ndindex(3, 3):
        slope[:, row : row + 4, column : column + 4] += windows[:, :, :, row, column]
    backward("conv1", slope.reshape(-1, 16) * (conv1 > 0))
    return found


def train(data: digits.Digits) -> Weights:
    """Adam, with a rate that warms up and then falls to zero."""
    rng = np.random.default_rng(0)
    weights: Weights = {}
    for name, shape in SHAPES.items():
        matrix = rng.standard_normal(shape, np.float32).reshape(shape[0], -1)
        weights[name] = matrix * (2 / matrix.shape[1]) ** 0.5
        weights[f"{name}_bias"] = np.zeros(shape[0], np.float32)
    means = {name: np.zeros_like(value) for name, value in weights.items()}
    squares = {name: np.zeros_like(value) for name, value in weights.items()}
    order = np.concatenate([rng.permutation(len(data.labels)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH)
    for step, batch in enumerate(batches, 1):
        rate = RATE * min(step / 50, 1 - step / len(batches))
        for name, slope in gradients(weights, data.images[batch], data.labels[batch]).items():
            means[name] += 0.1 * (slope - means[name])
            squares[name] += 0.01 * (slope**2 - squares[name])
            weights[name] -= rate * means[name] / (np.sqrt(squares[name]) + 1e-8)
    return weights


def main(folder: Path) -> None:
    training, held_out = digits.load()
    model = build(train(training))
    small = li.quantize_model(model, training.images)
    for path, result in ((digits.FLOAT_MODEL, model), (digits.INT8_MODEL, small)):
        result.save(folder / path.name)
        (scores,) = li.run(result, held_out.images, float_io=True)
        print(f"{path.name}: {np.mean(scores.argmax(1) == held_out.labels):.1%} right")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else digits.FLOAT_MODEL.parent)
