"""Runs fuzz cases in a child process, which is replaced whenever a case kills it."""

import argparse
import faulthandler
import mmap
import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

import numpy as np

from tests.fuzz.cases import Case, grouped

_OUTCOMES = ["load", "configure", "run", "ran", "fault"]
_CPU_SECONDS_PER_CASE = 20


def _report(groups, number, folder):
    case = Case(groups, number)
    (path := folder / f"{number}.model").write_bytes(case.data)
    print(f"FAULT in case {number}, saved as {path}\n", file=sys.stderr, flush=True)


def _work(groups, numbers, counts, folder):
    faulthandler.register(signal.SIGPROF, chain=True)
    for number in numbers[counts.sum() :]:
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_PER_CASE)
        try:
            outcome = Case(groups, number).run()
        except Exception:
            traceback.print_exc(limit=-4)
            _report(groups, number, folder)
            outcome = "fault"
        counts[_OUTCOMES.index(outcome)] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=Path, help="as written by tests/fuzz/harvest.py")
    parser.add_argument("findings", type=Path, help="a folder for the models that show a fault")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--cases", type=int, default=100_000)
    arguments = parser.parse_args()
    arguments.findings.mkdir(parents=True, exist_ok=True)
    groups = grouped(pickle.loads(arguments.seeds.read_bytes()))
    numbers = range(arguments.first, arguments.first + arguments.cases)

    counts = np.frombuffer(mmap.mmap(-1, 8 * len(_OUTCOMES)), np.int64)
    while counts.sum() < len(numbers):
        if not os.fork():
            _work(groups, numbers, counts, arguments.findings)
            os._exit(0)
        if os.wait()[1]:
            _report(groups, numbers[counts.sum()], arguments.findings)
            counts[-1] += 1
    print(
        "{:,} cases: refused {:,} on load, {:,} on configuration and {:,} on running; "
        "{:,} results; {:,} faults".format(len(numbers), *counts)
    )
    return int(counts[-1] > 0)


sys.exit(main())
