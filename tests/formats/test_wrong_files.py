"""What is not a model, or not one that can run here, gets a message of its own."""

import gzip
import io
import os
import pickle
import zipfile

import pytest

import luci_interp as li
from tests.formats.samples import code, sample
from tests.support import corpus
from tests.support.schema_objects import pack


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


FILES = {
    "empty": b"",
    "truncated: it has only 5 bytes": pack(sample())[:5],
    "truncated or damaged: it has 300 bytes": pack(sample())[:300],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "HTML": b"\xef\xbb\xbf\r\n\r\n<!DOCTYPE html>\n<html lang=en>",
    "ONNX model": b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:\xa4\x01",
    "HDF5 file, such as a Keras model": b"\x89HDF\r\n\x1a\n" + bytes(20),
    "is a Keras model": zipped({"config.json": "{}", "model.weights.h5": ""}),
    "is a PyTorch file": zipped({"net/data.pkl": "", "net/version": "3"}),
    "pickle, such as a PyTorch file": pickle.dumps({"weight": 1}, 2),
    "safetensors": b'\x10\0\0\0\0\0\0\0{"__metadata__":',
    "TensorFlow model": b"\x08\x01\x12\xb1\x02\n\x10",
    "compressed": gzip.compress(pack(sample())),
    "unpack it and load 'a.tflite'": zipped({"a.tflite": pack(sample())}),
    "zip is truncated": zipped({"a.tflite": pack(sample())})[:-30],
    "bytes 4 to 8 are b'text'": b"sometext, and nothing else",
}


@pytest.mark.parametrize("message", FILES)
def test_each_kind_of_file_is_named(message, tmp_path):
    with pytest.raises(li.ModelError, match=message):
        li.load(FILES[message])
    path = tmp_path / "model.tflite"
    path.write_bytes(FILES[message])
    with pytest.raises(li.ModelError, match=rf"model\.tflite: .*{message}"):
        li.load(path)


def test_paths_that_hold_no_file(tmp_path):
    with pytest.raises(li.ModelError, match=r"gone\.tflite does not exist"):
        li.load(tmp_path / "gone.tflite")
    with pytest.raises(li.ModelError, match="is a folder, but not an nnpackage"):
        li.load(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(li.ModelError, match="TensorFlow model"):
        li.load(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(li.ModelError, match="not a regular file"):
        li.load(tmp_path / "pipe")
    with pytest.raises(li.ModelError, match="give a model's contents as bytes"):
        li.load(pack(sample()).decode("latin-1"))
    with pytest.raises(li.InputError, match="path, bytes or a Model, not int"):
        li.load(0)


def with_codes(*codes):
    model = sample()
    model.operatorCodes = list(codes)
    for index, node in enumerate(model.subgraphs[0].operators):
        node.opcodeIndex = index
    return pack(model)


def test_one_error_lists_every_unsupported_operator():
    with pytest.raises(li.UnsupportedError) as caught:
        li.load(with_codes(code(30), code(32, "MyOp"), code(15)))
    assert str(caught.value) == "unsupported operators: LSH_PROJECTION, SKIP_GRAM, 'MyOp' (custom)"


def test_flex_operators_and_newer_builtins():
    with pytest.raises(li.UnsupportedError, match=r"'FlexErf'.*without SELECT_TF_OPS"):
        li.load(with_codes(code(43), code(32, "FlexErf"), code(43)))
    with pytest.raises(li.UnsupportedError, match=r"builtin operator 900 .*newer schema"):
        li.load(with_codes(code(43), code(900), code(43)))


def test_a_code_that_no_node_uses_does_no_harm():
    assert len(li.load(with_codes(code(43), code(25), code(43), code(32, "MyOp"))).nodes) == 3


def test_a_model_compiled_for_an_accelerator():
    with pytest.raises(li.UnsupportedError, match="compiled for an accelerator, the Edge TPU"):
        li.load(corpus.path("refuse/split_concat_edgetpu.tflite"))
