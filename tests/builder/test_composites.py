"""fifo_buffer and batch_flatten."""

import runpy

import numpy as np
import pytest

import luci_interp as li
from tests.support import environment, models
from tests.support.checks import assert_matches_oracle, assert_outputs

UINT8 = li.TypeInfo("uint8", 2.8, 0)


def test_an_untyped_window_is_typed_at_once(g):
    a = g.input("a", (1, 4, 2), li.TypeInfo("int32", 0.0128, 0))
    b = g.relu(g.quantize(a, UINT8))
    window = g.input("window")
    c = g.batch_flatten(g.fifo_buffer(b, window, axis=2))
    assert (c.type.dtype, c.type, c.shape) == ("uint8", UINT8, (1, None))
    assert (window.type, window.shape) == (UINT8, (1, 4, None))

    model = g.build([c])
    assert model.inputs[1].shape == (1, 4, 3)
    sums = np.tile(np.array([-500, 21875], np.int32), (1, 4, 1))
    for length in (3, 7):
        old = np.tile(np.arange(length, dtype=np.uint8), (1, 4, 1))
        assert_outputs(model, [sums, old], [[[*range(2, length), 0, 100] * 4]])


@pytest.mark.parametrize("name", ["window.circle", "window.tflite"])
def test_the_example(name, tmp_path, capsys, rng):
    runpy.run_path(environment.ROOT / "examples/sliding_window.py")["main"](tmp_path / name)
    assert "input is uint8, of shape (1, None)" in capsys.readouterr().out
    model = li.load(tmp_path / name)
    assert model.inputs[1].shape == (1, 4, 8)
    sums = rng.integers(-20_000, 50_000, (1, 4, 2), np.int32)
    old = models.random_array(rng, (1, 4, 8), "uint8")
    y, window = li.run(model, [sums, old])
    frames = np.clip(sums * 0.0128 / 2.8, 0, 255)
    np.testing.assert_array_equal(window[..., :6], old[..., 2:])
    np.testing.assert_allclose(window[..., 6:], frames, atol=0.51)
    weights = model.nodes[-1].inputs[1]
    real = (weights.data - 128.0) * weights.type.scale @ window.reshape(-1) * 2.8
    np.testing.assert_allclose(y[0], real / 16 + 128, atol=0.51)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int64"])
@pytest.mark.parametrize(
    ("data_shape", "buffer_shape", "axis"),
    [
        ((2, 3), (5, 3), 0),
        ((2, 3), None, -2),
        (None, (5, 3), 0),
        ((None, 3), (5, None), 0),
        ((None, None), (None, None), 0),
    ],
)
def test_fifo_buffer_with_any_knowledge_of_shapes(g, rng, data_shape, buffer_shape, axis, dtype):
    type = models.random_type(rng, dtype)
    data, buffer = g.input("data", data_shape), g.input("buffer", buffer_shape, type)
    model = g.build(g.fifo_buffer(data, buffer, axis=axis))
    new, old = (models.random_array(rng, (length, 3), dtype) for length in (2, 5))
    assert_outputs(model.to_bytes(), [new, old], np.concatenate([old[2:], new]))
    assert_matches_oracle(model, [new, old])


def test_a_window_learns_from_data_that_is_declared_later(g):
    x, window = g.input("x"), g.input("window")
    y = g.fifo_buffer(g.relu(x), window, axis=0)
    assert (y.shape, y.type) == (None, None)
    g.declare(x, shape=(1, 2), type="float32")
    assert (window.shape, window.type) == (y.shape, y.type) == ((None, 2), x.type)
    assert_outputs(g.build(y), [[[5, -6]], [[1, 2], [3, 4]]], [[[3, 4], [5, 0]]])


@pytest.mark.parametrize(
    ("shape", "type", "axis", "message"),
    [
        ((2, 3), None, 1, "the data must be the shorter along axis 1"),
        ((4, 9), None, 1, "on axis 0 must be equal"),
        ((2, 9, 1), None, 1, "ranks"),
        (None, None, 2, "axis 2 is out of range"),
        (None, UINT8.replace(scale=1), 1, "must have one type"),
    ],
)
def test_fifo_buffer_refuses_what_does_not_fit(g, shape, type, axis, message):
    buffer = g.input("buffer", shape, type)
    with pytest.raises(li.ModelError, match=message):
        g.fifo_buffer(g.input("data", (2, 3), UINT8), buffer, axis=axis)
    assert (buffer.shape, buffer.type) == (shape, type)


@pytest.mark.parametrize(
    ("declared", "given", "inferred"),
    [
        ((2, 3, 4), (2, 3, 4), (2, 12)),
        ((5,), (5,), (5, 1)),
        ((None, 3, 4), (2, 3, 4), (None, 12)),
        ((2, None, 4), (2, 3, 4), (2, None)),
        ((None, 3, None), (2, 3, 4), (None, None)),
    ],
)
def test_batch_flatten(g, rng, declared, given, inferred):
    y = g.batch_flatten(g.input("x", declared, UINT8))
    assert (y.shape, y.type) == (inferred, UINT8)
    x = models.random_array(rng, given, UINT8)
    assert_outputs(g.build(y), x, x.reshape(len(x), -1))
    assert_matches_oracle(g.build(y), x)


def test_a_scalar_has_no_batch(g):
    with pytest.raises(li.ModelError, match="must have a batch axis"):
        g.batch_flatten(1.0)
