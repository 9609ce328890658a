import numpy as np
import pytest

import luci_interp as li
from tests.analysis.chains import FINE, doubling

X = np.arange(-4, 4, dtype=np.int8)[None]


@pytest.fixture
def model():
    return doubling([FINE] * 4)


@pytest.fixture
def dumps():
    return {"third": X * 8, "second": X * 4, "first": X * 2, "x": X.copy()}


def test_names_the_earliest_layer_that_differs(model, dumps):
    assert li.first_difference(model, X, dumps) is None
    dumps["third"] += 1
    dumps["second"][0, [2, 5]] = -7, -128
    found = li.first_difference(model, X, dumps)
    assert found == ("second", "ADD", 2, 8, 132, (0, 2), -8, -7, ())
    assert str(found).startswith("ADD 'second' differs first: 2 of 8 values, by up to 132.")
    del dumps["first"]
    assert li.first_difference(model, X, dumps).unchecked_inputs == ("first",)


@pytest.mark.parametrize("form", [np.ndarray.tobytes, np.ravel, np.ndarray.tolist, np.float64])
def test_dumps_come_in_any_form_and_by_index(model, dumps, form):
    dumps["first"][0, 7] = 0
    index = {tensor.name: i for i, tensor in enumerate(model.tensors)}
    found = li.first_difference(model, X, {index[k]: form(v) for k, v in dumps.items()})
    assert (found.name, found.position) == ("first", (0, 7))


def test_a_wrong_constant_comes_before_the_layer_that_reads_it():
    g = li.GraphBuilder()
    y = g.add(g.input("x", (1, 8), FINE), g.constant(X, FINE, name="c"), type=FINE, name="y")
    found = li.first_difference(g.build([y]), X, {"y": X, "c": X * 0})
    assert (found.name, found.op) == ("c", "CONSTANT")


@pytest.mark.parametrize(
    ("dumps", "message"),
    [
        ({}, "no integer tensor"),
        ([X], "must map"),
        ({"secnod": X}, "did you mean 'second'"),
        ({9: X}, "no tensor 9"),
        ({"first": b"abc"}, "has 3 bytes"),
        ({"first": X.reshape(2, 4)}, r"shape \(2, 4\)"),
        ({"first": X.view(np.uint8)}, "uint8 values that int8 cannot"),
        ({"first": X / 32}, "stored integers"),
    ],
)
def test_refusals(model, dumps, message):
    with pytest.raises(li.InputError, match=message):
        li.first_difference(model, X, dumps)


def test_complex_tensors_have_no_exact_value():
    g = li.GraphBuilder()
    z = g.rfft2d(g.dequantize(g.input("x", (1, 8), FINE)), [1, 8], name="z")
    assert li.first_difference(g.build(z), X, {"x": X, "z": np.zeros((1, 5), "F")}) is None
