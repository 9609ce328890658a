"""Handwritten digits of 8 x 8 pixels, from scikit-learn.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak, from the UCI
Machine Learning Repository.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

FLOAT_MODEL = Path(__file__).with_name("digits_float.tflite")
INT8_MODEL = Path(__file__).with_name("digits_int8.tflite")


class Digits(NamedTuple):
    images: np.ndarray
    """N x 8 x 8 x 1, from 0 to 1."""
    labels: np.ndarray


def load() -> tuple[Digits, Digits]:
    """The 1297 training images, and the 500 that are held out."""
    data = load_digits()
    images = (data.images[..., None] / 16).astype(np.float32)
    return Digits(images[:-500], data.target[:-500]), Digits(images[-500:], data.target[-500:])
