import itertools

import numpy as np
import pytest

import luci_interp as li
from tests.support import models
from tests.support.checks import assert_matches_oracle, assert_outputs
from tests.support.schema_objects import unpack

Dimension = li.SparseDimension

MATRIX = [[6, 0, 9, 8], [0, 0, 0, 0], [5, 0, 0, 7]]
CSR = li.Sparsity((0, 1), (), (Dimension(3), Dimension(0, (0, 3, 3, 5), (0, 2, 3, 0, 3))))
STORED = [6, 9, 8, 5, 7]


def compress(dense, order, blocks, compressed):
    """The layout and stored values of `dense`. `blocks` maps axes to block sizes."""
    sizes = [
        (size // blocks.get(axis, 1), blocks.get(axis, 1)) for axis, size in enumerate(dense.shape)
    ]
    levels = [2 * axis for axis in range(dense.ndim)] + [2 * axis + 1 for axis in blocks]
    unblocked = [2 * axis + 1 for axis in range(dense.ndim) if axis not in blocks]
    tree = dense.reshape(sum(sizes, ())).transpose([levels[at] for at in order] + unblocked)
    parts, dimensions = [tree], []
    for level, size in enumerate(tree.shape[: len(order)]):
        is_compressed = level in compressed
        kept = [[i for i in range(size) if not is_compressed or part[i].any()] for part in parts]
        segments = (0, *itertools.accumulate(map(len, kept)))
        indices = tuple(itertools.chain(*kept))
        dimensions.append(Dimension(0, segments, indices) if is_compressed else Dimension(size))
        parts = [part[i] for part, rows in zip(parts, kept, strict=True) for i in rows]
    return li.Sparsity(order, tuple(blocks), tuple(dimensions)), np.array(parts).reshape(-1)


def densifying(stored, type, shape):
    g = li.GraphBuilder()
    return g.build(g.densify(g.constant(stored, type, shape=shape, name="weights")))


def test_compressed_rows():
    model = densifying(STORED, li.TypeInfo("float32", sparsity=CSR), (3, 4))
    assert_outputs(model, [], [MATRIX])
    assert model.outputs[0].type.sparsity is None


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize(
    ("shape", "order", "blocks", "compressed"),
    [
        ((5, 300), (0, 1), {}, {1}),
        ((5, 7), (1, 0), {}, {0, 1}),
        ((6, 8), (0, 1, 2), {1: 4}, {1}),
        ((6, 8), (0, 1, 2, 3), {0: 2, 1: 4}, {1}),
        ((4, 1, 3, 8), (0, 1, 2, 3, 4, 5), {0: 2, 3: 2}, {2, 3}),
    ],
)
def test_layouts_run_and_save(shape, order, blocks, compressed, dtype, rng):
    dense = models.random_array(rng, shape, dtype) * (rng.random(shape) < 0.2)
    sparsity, stored = compress(dense, order, blocks, compressed)
    model = densifying(stored, li.TypeInfo(dtype, sparsity=sparsity), shape)
    assert_outputs(model, [], [dense])
    assert_matches_oracle(model, [])
    for format in ("circle", "tflite"):
        weights = li.load(model.to_bytes(format)).nodes[0].inputs[0]
        assert (weights.type.sparsity, weights.data.tolist()) == (sparsity, stored.tolist())


def test_the_file_holds_the_layout_and_only_the_stored_values():
    saved = unpack(densifying(STORED, li.TypeInfo("int8", sparsity=CSR), (3, 4)).to_bytes())
    tensor = saved.subgraphs[0].tensors[0]
    rows, columns = tensor.sparsity.dimMetadata
    assert saved.buffers[tensor.buffer].data.tolist() == STORED
    assert (rows.format, rows.denseSize, columns.format) == (0, 3, 1)
    assert columns.arraySegments.values.tolist() == [0, 3, 3, 5]
    assert columns.arrayIndices.values.tolist() == [0, 2, 3, 0, 3]


def test_a_constant_that_stores_nothing():
    sparsity = CSR._replace(dimensions=(Dimension(3), Dimension(0, (0, 0, 0, 0), ())))
    model = densifying([], li.TypeInfo("float32", sparsity=sparsity), (3, 4))
    assert_outputs(model.to_bytes(), [], [np.zeros((3, 4), np.float32)])


def test_sparse_weights_need_no_densify():
    g = li.GraphBuilder()
    weights = g.constant(STORED, li.TypeInfo("float32", sparsity=CSR), shape=(3, 4))
    model = g.build(g.fully_connected(g.input("x", (1, 4), "float32"), weights))
    x = np.array([[1, 2, 3, 4]], np.float32)
    assert_outputs(model.to_bytes(), x, [[[65, 0, 33]]])


def columns(segments, indices):
    return CSR._replace(dimensions=(Dimension(3), Dimension(0, segments, indices)))


@pytest.mark.parametrize(
    ("sparsity", "message"),
    [
        (CSR._replace(traversal_order=(0, 0)), "each visited once"),
        (CSR._replace(block_map=(1,)), "needs 3 levels"),
        (li.Sparsity((0, 1, 2), (2,), (*CSR.dimensions, Dimension(2))), "distinct axes below 2"),
        (li.Sparsity((0, 1, 2), (1,), (*CSR.dimensions, Dimension(3))), "blocks of 3 do not"),
        (li.Sparsity((0, 1, 2), (1,), (*CSR.dimensions, Dimension(0))), "blocks of 0 do not"),
        (CSR._replace(dimensions=(Dimension(4), CSR.dimensions[1])), "dense level has size 4"),
        (columns((0, 3, 5), (0, 2, 3, 0, 3)), "3 segment bounds, but needs 4"),
        (columns((0, 4, 3, 5), (0, 2, 3, 0, 3)), "must rise"),
        (columns((0, 3, 3, 6), (0, 2, 3, 0, 3)), "must rise"),
        (columns((0, 3, 3, 5), (0, 2, 4, 0, 3)), "do not fit extent 4"),
        (columns((0, 3, 3, 5), (-1, 2, 3, 0, 3)), "do not fit extent 4"),
        (columns((0, 3, 3, 5), (0, 2, 2, 0, 3)), "two values for one position"),
        (columns((0, 3, 3, 4), (0, 2, 3, 0)), "describes 4 values, but it stores 5"),
    ],
)
def test_a_bad_layout_is_refused(sparsity, message):
    type = li.TypeInfo("int8", sparsity=sparsity)
    with pytest.raises(li.ModelError, match=message):
        densifying(STORED, type, (3, 4))
    weights = models.tensor((3, 4), type, "weights", data=np.array(STORED, np.int8))
    with pytest.raises(li.ModelError, match=f"'weights'.*{message}"):
        li.run(models.model([], [], [weights]).to_bytes(), [])
