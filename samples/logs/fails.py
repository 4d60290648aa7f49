"""Rank 1 fails in Python: mpirun -n 2 python3 -m mpi4py fails.py null|raise|memory"""
import ctypes
import sys

from mpi4py import MPI


def load_batch(mode: str) -> None:
    if mode == "null":
        ctypes.string_at(8, 1)
    if mode == "memory":
        bytearray(1 << 60)
    raise ValueError("the batch has no rows")


if MPI.COMM_WORLD.rank == 1:
    load_batch(sys.argv[1])
MPI.COMM_WORLD.Barrier()
