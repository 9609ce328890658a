import json
import shlex
import shutil

import numpy as np
import pytest

import luci_interp as li
from luci_interp.cli import main
from tests.support.environment import ROOT

EXAMPLES = ROOT / "examples"


class Shell:
    """Runs command lines in this process."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.errors = ""

    def __call__(self, line, status=0):
        found = main(shlex.split(line))
        printed, self.errors = self._capsys.readouterr()
        assert found == status, self.errors
        return printed

    def json(self, line):
        return json.loads(self(f"{line} --json"), parse_constant=pytest.fail)

    def failure(self, line, status=1):
        """The one line that it prints."""
        assert self(line, status) == ""
        (message,) = self.errors.splitlines()
        return message


@pytest.fixture
def images(rng):
    return rng.random((12, 8, 8, 1), np.float32)


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys, images):
    """In a folder with float.tflite, int8.tflite, images.npy, and pair.circle with two inputs."""
    monkeypatch.chdir(tmp_path)
    for kind in ("float", "int8"):
        shutil.copy(EXAMPLES / f"digits_{kind}.tflite", f"{kind}.tflite")
    np.save("images.npy", images)
    g = li.GraphBuilder()
    a, b = g.input("a", (1, 2), li.TypeInfo("float32")), g.input("b", (2,), li.TypeInfo("float32"))
    g.build([g.sub(a, b, name="difference"), g.mul(a, b, name="product")]).save("pair.circle")
    return Shell(capsys)
