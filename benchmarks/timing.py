"""Times several calls in turn, so that a noisy machine slows them all alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping

_TURN_SECONDS = 0.02
_FEWEST_TURNS = 5


def interleaved(calls: Mapping[str, Callable[[], object]], seconds: float = 1) -> dict[str, float]:
    """The median seconds of each call, from about `seconds` of measuring in all.

    Each call repeats for a turn of 20 ms. The first run of a turn refills the caches and wakes the
    threads, and does not count.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    clock = time.perf_counter
    end, turns = clock() + seconds, 0
    while turns < _FEWEST_TURNS or clock() < end:
        turns += 1
        for name, call in calls.items():
            turn_end = clock() + _TURN_SECONDS
            call()
            while True:
                start = clock()
                call()
                stop = clock()
                samples[name].append(stop - start)
                if stop > turn_end:
                    break
    return {name: statistics.median(times) for name, times in samples.items()}
