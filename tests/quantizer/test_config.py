import json

import pytest

import luci_interp as li
from luci_interp.passes import LayerInfo, read_config, write_config

DOCUMENT = {
    "default_quantization_dtype": "UINT8",
    "default_granularity": "Layer",
    "model_path": "elsewhere.circle",
    "layers": [
        {"name": "größe", "dtype": "Int16", "granularity": "CHANNEL", "comment": 1},
        {"name": "a", "names": ["b", "c"], "dtype": "uint8", "granularity": "layer"},
    ],
}
OPTIONS = {
    "dtype": "uint8",
    "granularity": "layer",
    "layers_info": [
        LayerInfo("größe", "int16", "channel"),
        *(LayerInfo(name, "uint8", "layer") for name in "abc"),
    ],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(path, encoding):
    text = "\n" + json.dumps(DOCUMENT, indent=2, ensure_ascii=False) + "\n\n"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_config(path) == OPTIONS


def test_what_is_written_reads_back(path):
    write_config(path, **OPTIONS)
    assert read_config(path) == OPTIONS
    assert json.loads(path.read_text())["layers"][0] == {
        "name": "größe",
        "dtype": "int16",
        "granularity": "channel",
    }
    write_config(path, dtype="int16", weight_dtype="int8")
    assert read_config(path)["weight_dtype"] == "int8"


@pytest.mark.parametrize(
    ("main", "other", "outcome"),
    [("y", "z", "y"), ("z", "y", "y"), ("x", "y", "2 sets"), ("z", "w", "no set")],
)
def test_exactly_one_alternate_must_match(path, main, other, outcome):
    g = li.GraphBuilder()
    model = g.build([g.softmax(g.input("x", (1, 2), "float32"), name="y")])
    entry = {"name": main, "dtype": "int16", "granularity": "channel", "alternate": {"1": [other]}}
    path.write_text(json.dumps({"layers": [entry]}))
    if outcome == "y":
        assert read_config(path, model) == {"layers_info": [LayerInfo("y", "int16", "channel")]}
    else:
        with pytest.raises(li.QuantizationError, match=outcome):
            read_config(path, model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("", "is not JSON"),
        ('{"layers": [],}', "line 1"),
        ("[]", "the config must be an object"),
        ('{"layer": []}', "neither"),
        ('{"layers": [{"name": "a"}]}', r"layers\[0\].dtype must be a string"),
        ('{"layers": [{"dtype": "int16"}]}', 'neither "name" nor "names"'),
        ('{"layers": [{"names": "a", "dtype": "int16"}]}', "must be a list"),
        ('{"layers": [{"name": "a", "dtype": "int5"}]}', "layer 'a': dtype must be"),
        ('{"default_granularity": "row"}', "'channel' or 'layer'"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(path, text, message):
    if text is not None:
        path.write_text(text)
    with pytest.raises(li.LuciError, match=message) as caught:
        read_config(path)
    assert str(path) in str(caught.value)
