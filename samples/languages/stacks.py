"""Threads in known places, for any CPython. SIGUSR1 makes faulthandler print what is true.

    python3 stacks.py [wait | gil | deadlock | crash | raise | exit | end]

`raise`, `exit` and `end` stay in the interpreter's last exit handler, where mpi4py finalizes.
"""

import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time
from typing import Callable, Iterator

PR_SET_PTRACER = 0x59616D61
releasing = ctypes.CDLL(None)
holding = ctypes.PyDLL(None)  # Its calls keep the GIL.
mutex = ctypes.create_string_buffer(64)


def say(text: str) -> None:
    os.write(1, (text + "\n").encode())


def größe(depth: int) -> None:
    if depth == 0:
        time.sleep(
            240
        )
    größe(depth - 1)


class Solver:
    def steps(self) -> Iterator[int]:
        # Native frames lie between this Python frame and the next.
        yield from sorted([1, 2], key=lambda number: self.wait() + number)

    def wait(self) -> int:
        threading.Event().wait()
        return 0


def wait_for_steps() -> None:
    list(Solver().steps())


def start(routine: Callable[[], None]) -> None:
    threading.Thread(target=routine, daemon=True).start()


def want_gil() -> None:
    releasing.pthread_mutex_lock(mutex)
    while True:
        time.sleep(0.01)


def read_null() -> None:
    releasing.strlen(None)


def main(mode: str) -> None:
    signal.alarm(240)
    releasing.prctl(PR_SET_PTRACER, ctypes.c_long(-1))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    start(want_gil if mode in ("gil", "deadlock") else lambda: größe(3))
    time.sleep(0.1)
    say("ready=1")
    if mode == "gil":
        holding.sleep(240)
    elif mode == "deadlock":
        holding.pthread_mutex_lock(mutex)
    elif mode == "crash":
        read_null()
    elif mode == "wait":
        wait_for_steps()
    ctypes.pythonapi.Py_AtExit(releasing.pause)
    if mode == "raise":
        raise ValueError("the mesh is empty")
    if mode == "exit":
        sys.exit(3)


main(sys.argv[1] if len(sys.argv) > 1 else "wait")
