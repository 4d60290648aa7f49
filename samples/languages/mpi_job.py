"""An mpi4py job. Rank 1 is the odd one.

    mpirun -n 3 python3 mpi_job.py MODE [TAG]

recv, send, wait  rank 1 makes that call with the tag, on a communicator that counts backwards
exception         rank 1 raises, and the others wait for it
exception-early   the same, but an exit handler finalizes while the interpreter is whole
gil               rank 1 holds the GIL in a receive, and its other thread needs it to send
torch, horovod    a healthy training loop
"""

import atexit
import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
mode = sys.argv[1]
tag = int(sys.argv[2]) % 30000 if len(sys.argv) > 2 else 7


def ready() -> None:
    os.write(1, b"rank=%d pid=%d odd=1 peer=0 tag=%d ready=1\n" % (rank, os.getpid(), tag))


def transfer() -> None:
    backwards = world.Split(0, -rank)
    data = bytearray(1 << 20)
    ready()
    if rank != 1:
        time.sleep(240)
    elif mode == "recv":
        backwards.Recv(data, source=size - 1, tag=tag)
    elif mode == "send":
        backwards.Send(data, dest=size - 1, tag=tag)
    else:
        backwards.Irecv(data, source=size - 1, tag=tag).Wait()


def load_mesh() -> None:
    if mode == "exception-early":
        atexit.register(MPI.Finalize)
    ready()
    if rank == 1:
        raise ValueError("the mesh is empty")
    world.Barrier()


def send_later() -> None:
    time.sleep(0.2)
    world.send("go", dest=0)


def hold_gil() -> None:
    ready()
    if rank == 1:
        threading.Thread(target=send_later).start()
        ctypes.PyDLL(MPI.__file__).MPI_Barrier(ctypes.c_void_p(MPI._handleof(world)))
    elif rank == 0:
        world.recv(source=1)
    world.Barrier()


def train() -> None:
    import torch

    model = torch.nn.Linear(64, 64)
    if mode == "horovod":
        import horovod.torch as hvd

        hvd.init()
    ready()
    while True:
        model.zero_grad()
        model(torch.rand(256, 64)).sum().backward()
        if mode == "horovod":
            hvd.allreduce(model.weight.grad, name="weight")
        else:
            world.Allreduce(MPI.IN_PLACE, model.weight.grad.numpy())


signal.alarm(240)
faulthandler.register(signal.SIGUSR1)
if mode in ("recv", "send", "wait"):
    transfer()
elif mode.startswith("exception"):
    load_mesh()
elif mode == "gil":
    hold_gil()
else:
    train()
