"""Runs test code in a Python of its own, for what changes or could end a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import luci_interp as li
from tests.support.environment import ROOT

_PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np
import luci_interp as li
from tests.support.graphs import *

def status_bytes(field):
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith(field))

def cap_memory(more_bytes):
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + more_bytes,) * 2)
"""


def variables():
    """An environment in which Python imports the package under test, and these tests."""
    path = os.pathsep.join(map(str, (Path(li.__file__).parents[1], ROOT)))
    return os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}


def run_python(code, setup="", seconds=120):
    """Return what `code` prints. It must end in time, with status 0 and nothing on stderr."""
    done = subprocess.run(
        [sys.executable, "-c", _PRELUDE + setup + textwrap.dedent(code)],
        env=variables(),
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert (done.returncode, done.stderr) == (0, ""), f"status {done.returncode}\n{done.stderr}"
    return done.stdout
