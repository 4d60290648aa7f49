"""Counts the arguments that come out right, unknown and wrong, on each build of MPI.

scripts/matrix.sh fetches those that Debian lacks, and runs this. Arguments name the builds to
run; the default is all. It fails if any value is wrong.
"""

import collections
import concurrent.futures
import contextlib
import json
import os
import pathlib
import random
import re
import signal
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parent.parent
MATRIX = ROOT / "build/matrix"
MPIWHY = ROOT / "build/bin/mpiwhy"
RECORDER = ROOT / "build/lib/libmpiwhy-recorder.so"
SID = MATRIX / "sid/usr/lib/x86_64-linux-gnu"
RANKS = 3
# A launcher that is killed leaves its files behind.
FOLDER_VARIABLES = ("TMPDIR", "OMPI_MCA_btl_vader_backing_directory",
                    "OMPI_MCA_btl_sm_backing_directory")

CALLS = {
    "peer tag count": "Send Ssend Recv Sendrecv Sendrecv_replace",
    "peer tag": "Probe Mprobe Wait Waitall Waitany Waitsome Test",
    "root count": "Bcast Reduce Gather Gatherv Scatter Scatterv",
    "count": "Allreduce Allgather Allgatherv Alltoall Reduce_scatter_block Scan Exscan",
    "": "Barrier Alltoallv Reduce_scatter Comm_dup Comm_split Cart_create File_open Win_create "
    "Finalize",
}

OPEN_MPI = "--allow-run-as-root --oversubscribe --bind-to none"
UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
TCP = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca osc pt2pt"
DEBIAN_OPEN_MPI = "$(pkg-config --cflags --libs ompi-c)"
DEBIAN_MPICH = "$(pkg-config --cflags --libs mpich)"
STATIC_MPICH = ("$(pkg-config --cflags mpich) -l:libmpich.a -lucp -lucs -lhwloc -lm -lpthread")
# Sid's own launcher would need its whole system. That of Open MPI 5 speaks PMIx too.
OPEN_MPI_6 = f"{MATRIX}/openmpi/bin/mpirun {OPEN_MPI}"


def conda(name, headers=None, library="mpi"):
    lib = MATRIX / name / "lib"
    return f"-I{MATRIX / (headers or name)}/include -L{lib} -Wl,-rpath,{lib} -l{library}"


def sid(headers, library):
    """The program runs on sid's C library, which its Open MPI needs."""
    return (f"-I{SID}/openmpi/include/{headers} {SID}/{library} -Wl,--allow-shlib-undefined "
            f"-Wl,--dynamic-linker={SID}/ld-linux-x86-64.so.2,--disable-new-dtags "
            f"-Wl,-rpath,{SID}:{SID}/openmpi/lib:{SID}/pmix2/lib")


# The title, the compiler, its flags and the launcher. Intel's MPI has MPICH's binary interface.
BUILDS = {
    "openmpi4": ("Open MPI 4.1", "gcc", DEBIAN_OPEN_MPI, f"mpirun.openmpi {OPEN_MPI}"),
    "mpich4": ("MPICH 4.0", "gcc", DEBIAN_MPICH, "mpirun.mpich"),
    "openmpi4-ucx": ("Open MPI 4.1, UCX", "gcc", DEBIAN_OPEN_MPI,
                     f"mpirun.openmpi {OPEN_MPI} {UCX}"),
    "openmpi4-tcp": ("Open MPI 4.1, TCP", "gcc", DEBIAN_OPEN_MPI,
                     f"mpirun.openmpi {OPEN_MPI} {TCP}"),
    "openmpi4-clang": ("Open MPI 4.1, clang", "clang", DEBIAN_OPEN_MPI,
                       f"mpirun.openmpi {OPEN_MPI}"),
    "mpich4-clang": ("MPICH 4.0, clang", "clang", DEBIAN_MPICH, "mpirun.mpich"),
    "openmpi5": ("Open MPI 5.0", "gcc", conda("openmpi"),
                 f"{MATRIX}/openmpi/bin/mpirun {OPEN_MPI} --mca pml ob1"),
    "openmpi5-ucx": ("Open MPI 5.0, UCX", "gcc", conda("openmpi"),
                     f"{MATRIX}/openmpi/bin/mpirun {OPEN_MPI} {UCX}"),
    "mpich5": ("MPICH 5.0", "gcc", conda("mpich"), f"{MATRIX}/mpich/bin/mpiexec"),
    "mvapich": ("MVAPICH 4.1", "gcc", conda("mvapich"), f"{MATRIX}/mvapich/bin/mpiexec"),
    "intel": ("Intel MPI 2021.17", "gcc", conda("intel", "mpich", ":libmpi.so.12"),
              f"env I_MPI_ROOT={MATRIX}/intel I_MPI_FABRICS=shm {MATRIX}/intel/bin/mpiexec"),
    "openmpi6": ("Open MPI 6.0", "gcc", sid("", "libmpi.so.40") + f" {SID}/libopen_mpi.so", f"{OPEN_MPI_6} --mca pml ob1"),
    "openmpi6-abi": ("Open MPI 6.0, standard ABI", "gcc",
                     sid("standard_abi", "openmpi/lib/libmpi_abi.so"),
                     f"{OPEN_MPI_6} --mca pml ob1"),
    "mpich5-abi": ("MPICH 5.0, standard ABI", "gcc", "-DMPI_ABI " + conda("mpich", None, "mpi_abi"),
                   f"{MATRIX}/mpich/bin/mpiexec"),
    "intel-abi": ("Intel MPI 2021.17, standard ABI", "gcc",
                  "-DMPI_ABI " + conda("intel", "mpich", "mpi_abi"),
              f"env I_MPI_ROOT={MATRIX}/intel I_MPI_FABRICS=shm {MATRIX}/intel/bin/mpiexec"),
    "mpich4-static": ("MPICH 4.0, linked statically", "gcc", STATIC_MPICH, "mpirun.mpich"),
}


def wait_for(what, look, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if found := look():
            return found
        time.sleep(0.1)
    raise TimeoutError(what)


def read_call(pid, name):
    command = [MPIWHY, "--json", "--only", "--samples", "1", "-p", pid]
    ranks = json.loads(subprocess.run(command, capture_output=True).stdout)["ranks"]
    if not ranks:
        return None
    thread = ranks[0]["threads"][0]
    call = thread["mpi"]
    # If that call has returned, the sample goes on to poll.
    return call if call and call["call"] in (name, "MPI_Test") and not thread["moved"] else None


def judge(program, launcher, preload, call, keys):
    """Gives a verdict for the call's name, and for each of those arguments."""
    with tempfile.TemporaryDirectory() as folder:
        log = pathlib.Path(folder, "log")
        command = [*launcher.split(), "-n", str(RANKS), "env", f"LD_PRELOAD={preload}", program,
                   f"MPI_{call}", str(random.randrange(10**6))]
        with log.open("w") as output:
            job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                   env=os.environ | dict.fromkeys(FOLDER_VARIABLES, folder),
                                   start_new_session=True)
        try:
            wait_for(command, lambda: log.read_text().count("ready=1") == RANKS, 30)
            lines = " ".join(re.findall("rank=0 .*", log.read_text()))
            said = dict(re.findall(r"(\w+)=(-?\d+)", lines))
            time.sleep(0.1)
            try:
                reported = wait_for(call, lambda: read_call(said["pid"], f"MPI_{call}"), 4)
            except TimeoutError:
                print(log.read_text(), file=sys.stderr)
                return {key: "unknown" for key in ["call", "communicator", *keys]}
        finally:
            for pid in set(re.findall(r"pid=(\d+) odd", log.read_text())):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()
    if reported["call"] != f"MPI_{call}":
        return {"call": "not counted: it returned at once"}
    truth = {key: int(said["peer" if key == "root" else key]) for key in keys}
    truth["communicator"] = "MPI_COMM_WORLD" if call == "Finalize" else "backwards"
    verdicts = {"call": "right"}
    for key in {"peer", "tag", "root", *truth}:
        if reported[key] is not None or key in truth:
            verdicts[key] = ("unknown" if reported[key] is None
                             else "right" if reported[key] == truth.get(key) else "wrong")
    return verdicts


def count(name, preload):
    _, compiler, flags, launcher = BUILDS[name]
    program = str(MATRIX / f"any_call.{name}")
    subprocess.run(f"{compiler} -O2 -s -D_GNU_SOURCE -I{ROOT}/samples -o {program} "
                   f"{ROOT}/samples/hang/any_call.c {flags}", shell=True, check=True)
    cases = [(call, keys.split()) for keys, calls in CALLS.items() for call in calls.split()]
    totals = collections.Counter()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda case: judge(program, launcher, preload, *case), cases)
        for (call, _), verdicts in zip(cases, results):
            for key, verdict in verdicts.items():
                totals[verdict] += key != "call"
                if verdict != "right":
                    print(f"{name}{' recorded' * bool(preload)}: {call} {key} is {verdict}",
                          file=sys.stderr)
    return totals


def main():
    print("| Build | Right | Unknown | Wrong | With the recorder |\n|---|---:|---:|---:|---|")
    wrong = 0
    for name in sys.argv[1:] or BUILDS:
        plain, recorded = (
            [totals[each] for each in ("right", "unknown", "wrong")]
            for totals in (count(name, ""), count(name, RECORDER))
        )
        print("| %s | %d | %d | %d | %d, %d, %d |" % (BUILDS[name][0], *plain, *recorded),
              flush=True)
        wrong += plain[2] + recorded[2]
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
