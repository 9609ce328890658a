"""Files as converters, metadata tools and editors really leave them."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import luci_interp as li
from tests.formats.samples import CONSTANT, INPUT, chain, sample
from tests.support import oracle
from tests.support.checks import assert_same
from tests.support.schema_objects import make, pack


def assert_is_the_sample(source):
    assert_same(li.run(source, INPUT), li.run(pack(sample()), INPUT))


def test_the_model_shows_what_the_file_holds():
    model = li.load(pack(sample()))
    assert [t.name for t in model.tensors] == ["x", "flat", "y", "constant", "z"]
    assert [(t.name, t.shape, t.type) for t in model.inputs] == [
        ("x", (1, 4), li.TypeInfo("int8", 0.1, 3))
    ]
    assert [node.op for node in model.nodes] == ["SQUEEZE", "SOFTMAX", "SQUEEZE"]
    assert model.nodes[1].outputs == (model.outputs[0],)
    np.testing.assert_array_equal(model.tensors[3].data, CONSTANT)
    assert_same(li.run(model, {"logits": INPUT}), oracle.run(pack(sample()), INPUT))


def test_the_content_tells_the_format(tmp_path):
    circle = sample()
    circle.version = 0
    (tmp_path / "named.tflite").write_bytes(pack(circle, b"CIR0"))
    assert_is_the_sample(str(tmp_path / "named.tflite"))


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_later_changes_to_the_bytes_do_no_harm(kind):
    data = bytearray(pack(sample()))
    model = li.load(data if kind is bytearray else kind(data))
    data[:] = bytes(len(data))
    assert_is_the_sample(model)


@pytest.mark.parametrize("change", ["overwrite", "truncate", "remove"])
def test_later_changes_to_the_file_do_no_harm(change, tmp_path):
    path = tmp_path / "model.tflite"
    size = path.write_bytes(pack(sample()))
    model = li.load(path)
    with path.open("r+b") as file:
        file.truncate(0) if change == "truncate" else file.write(bytes(size))
    if change == "remove":
        path.unlink()
    assert_is_the_sample(model)
    assert_is_the_sample(model.to_bytes())


def test_a_model_survives_pickling():
    assert_is_the_sample(pickle.loads(pickle.dumps(li.load(pack(sample())))))


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_appended_zip_loads_and_is_saved_again(compression):
    stream = io.BytesIO(pack(sample()))
    with zipfile.ZipFile(stream, "a", compression) as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert_is_the_sample(stream.getvalue())
    saved = li.load(stream.getvalue()).to_bytes("tflite")
    assert zipfile.ZipFile(io.BytesIO(saved)).read("labels.txt") == b"cat\ndog\n"
    assert_same(oracle.run(saved, INPUT), li.run(saved, INPUT))
    assert_is_the_sample(stream.getvalue().replace(b"PK\1\2", b"????"))


def test_a_zip_that_was_joined_to_the_model_as_by_cat(tmp_path):
    (tmp_path / "labels.txt").write_bytes(b"cat\n")
    model = sample()
    model.description = b"PK\3\4"
    saved = li.load(pack(model) + zip_of(tmp_path)).to_bytes("tflite")
    assert zipfile.ZipFile(io.BytesIO(saved)).read("labels.txt") == b"cat\n"


@pytest.mark.parametrize("offset", [2048, 2049])
def test_buffers_past_the_flatbuffer(offset):
    model = sample()
    model.buffers[0] = make("Buffer", offset=1, size=1)
    model.buffers[1] = make("Buffer", offset=offset, size=CONSTANT.nbytes)
    data = pack(model).ljust(offset, b"\0") + CONSTANT.tobytes()
    assert_is_the_sample(data)
    with pytest.raises(li.ModelError, match="truncated"):
        li.load(data[:-1])


def test_names_become_unique_in_a_fixed_way():
    model = sample()
    for tensor, name in zip(
        model.subgraphs[0].tensors, ["a", "a", "a_1", None, b"\xff"], strict=True
    ):
        tensor.name = name
    names = [tensor.name for tensor in li.load(pack(model)).tensors]
    assert names == ["a", "a_2", "a_1", "tensor_3", "\ufffd"]


def test_a_long_chain_of_equal_names():
    names = [tensor.name for tensor in li.load(pack(chain(2000))).tensors]
    assert names == ["t", *(f"t_{index}" for index in range(1, 2001))]


def test_quirks_of_converters_are_tolerated():
    model = sample()
    x, flat, y, constant, z = model.subgraphs[0].tensors
    model.operatorCodes[0].builtinCode = 0  # Only the deprecated field is set.
    x.shape = [-1, 4]
    flat.shape, flat.shapeSignature = [7, 7], [-1]
    y.buffer = 1  # A computed tensor with data.
    z.quantization = make("QuantizationParameters", zeroPoint=[5])
    constant.quantization = make("QuantizationParameters", scale=[0.0], zeroPoint=[0])
    model.signatureDefs[0].outputs[0].tensorIndex = 1  # Left behind by cutting the graph.
    assert_is_the_sample(pack(model))


def test_dead_channels_and_a_bias_with_the_axis_of_its_weights():
    model = sample()
    quantization = make("QuantizationParameters", scale=[0.5, 0, 2], quantizedDimension=3)
    model.subgraphs[0].tensors.append(
        make("Tensor", shape=[3], type=2, buffer=1, quantization=quantization)
    )
    type = li.load(pack(model)).tensors[-1].type
    assert (type.scales, type.zero_points, type.axis) == ((0.5, 0, 2), (0, 0, 0), 0)


@pytest.mark.parametrize(("code", "values"), [(17, [1, -1, -8, 7, 2]), (-1, [1, 15, 8, 7, 2])])
def test_four_bit_values_are_packed_low_nibble_first(code, values):
    model = sample()
    model.buffers[2].data = [0xF1, 0x78, 0x02]
    model.subgraphs[0].tensors.append(make("Tensor", shape=[5], type=code, buffer=2))
    assert li.load(pack(model, b"CIR0")).tensors[-1].data.tolist() == values


def package(folder, models=("sub/model.tflite",)):
    (folder / "metadata").mkdir(parents=True)
    (folder / "sub").mkdir()
    (folder / "sub/model.tflite").write_bytes(pack(sample()))
    manifest = json.dumps({"major-version": "1", "models": models}, indent=1)
    (folder / "metadata/MANIFEST").write_text(manifest, encoding="utf-8-sig", newline="\r\n")
    return folder


def zip_of(folder, prefix=""):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
            archive.write(path, prefix + str(path.relative_to(folder)))
    return stream.getvalue()


def test_nnpackages(tmp_path):
    folder = package(tmp_path)
    for source in (folder, zip_of(folder), zip_of(folder, "net/")):
        assert_is_the_sample(source)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["a", "b"], "has 2 models"),
        (["sub/../../model.tflite"], "lies outside the package"),
        (["model.tvn"], "compiled for an accelerator"),
        (["gone.circle"], r"gone\.circle"),
        ("model.tflite", 'not JSON with a list of "models"'),
    ],
)
def test_bad_nnpackages(models, message, tmp_path):
    folder = package(tmp_path, models)
    for source in (folder, zip_of(folder)):
        with pytest.raises(li.LuciError, match=message):
            li.load(source)


def test_a_zip_bomb_is_not_unpacked(tmp_path):
    with (package(tmp_path) / "sub/model.tflite").open("r+b") as file:
        file.truncate(65 << 20)
    with pytest.raises(li.ModelError, match="would unpack to"):
        li.load(zip_of(tmp_path))
