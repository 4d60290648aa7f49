"""Sleeps with variables of each simple kind; with "crash", it faults with them instead."""

import ctypes
import sys
import time

TOLERANCE = 1e-08


def solve(steps: int, label: str) -> float:
    offset = -(2**70)
    scale = 2.0
    sizes = [3, 1.5, "a", (None, True)]
    parts = 0

    def rescaled() -> float:
        return scale * steps

    print("ready=1", flush=True)
    if "crash" in sys.argv:
        ctypes.string_at(parts * steps)
    time.sleep(600)
    later = rescaled() + offset + len(sizes) + len(label)
    return later


solve(7, "größe")
