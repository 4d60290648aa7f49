"""Rank 0 takes a lock into a barrier, and the other ranks try for it again and again.

    mpirun -n 2 python3 cache.py filelock|sqlite
"""
import os
import signal
import sqlite3
import sys

import filelock
from mpi4py import MPI

world = MPI.COMM_WORLD
lock = filelock.FileLock("cache.lock")
database = sqlite3.connect("cache.db", timeout=600)


def take_lock() -> None:
    if sys.argv[1] == "sqlite":
        database.execute("BEGIN EXCLUSIVE")
    else:
        lock.acquire()


signal.alarm(240)
if world.rank == 0:
    take_lock()
world.Barrier()
os.write(1, f"rank={world.rank} pid={os.getpid()} ready=1\n".encode())
if world.rank != 0:
    take_lock()
world.Barrier()
