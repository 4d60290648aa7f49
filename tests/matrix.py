"""Counts the arguments that come out right, unknown and wrong, on each build of MPI.

scripts/matrix.sh fetches those that Debian 12 lacks, and runs this. Arguments name the builds to
run; the default is all. It fails if any value is wrong, if a build gives less than 85% of them or
not the peer and the tag of a blocked receive, or if it misses the cause of a hang.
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
LEAST_SHARE = 0.85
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
RECEIVES = "Recv Sendrecv Probe Mprobe Wait Waitall Waitany Waitsome".split()
# The sample, its mode and the cause. Those of the second sample need MPI 4.
HANGS = [("messages", "split-ring", "mpi-deadlock"), ("messages", "wildcard", "mpi-deadlock"),
         ("messages", "waitall", "mpi-deadlock"), ("sessions", "cycle", "mpi-deadlock")]

OPEN_MPI = "--allow-run-as-root --oversubscribe --bind-to none"
UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
TCP = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo --mca osc pt2pt"
DEBIAN_OPEN_MPI = "$(pkg-config --cflags --libs ompi-c)"
DEBIAN_MPICH = "$(pkg-config --cflags --libs mpich)"
OPEN_MPI_6 = (f"env PRTE_PREFIX={SID}/../.. PMIX_PREFIX={SID}/pmix2 {SID}/ld-linux-x86-64.so.2 "
              f"--library-path {SID}:{SID}/pmix2/lib {SID}/../../bin/prterun --personality ompi "
              + OPEN_MPI)
OB1 = "--mca pml ob1 --mca btl self,sm"
MPICH_5 = f"{MATRIX}/mpich/bin/mpiexec"
# The launcher puts all ranks on one node, so MPICH is told to treat some of them as remote.
TWO_NODES = "env MPIR_CVAR_NUM_CLIQUES=2"
INTEL = f"env I_MPI_ROOT={MATRIX}/intel I_MPI_FABRICS=shm {MATRIX}/intel/bin/mpiexec"


def conda(name, headers=None, library="mpi"):
    lib = MATRIX / name / "lib"
    return f"-I{MATRIX / (headers or name)}/include -L{lib} -Wl,-rpath,{lib} -l{library}"


def sid(headers, *libraries):
    """The program runs on sid's C library, which its Open MPI needs."""
    files = " ".join(f"{SID}/openmpi/lib/{each}" for each in libraries)
    return (f"-I{SID}/openmpi/include/{headers} {files} -Wl,--allow-shlib-undefined "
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
                 f"{MATRIX}/openmpi/bin/mpirun {OPEN_MPI} {OB1}"),
    "openmpi5-ucx": ("Open MPI 5.0, UCX", "gcc", conda("openmpi"),
                     f"{MATRIX}/openmpi/bin/mpirun {OPEN_MPI} {UCX}"),
    "openmpi6": ("Open MPI 6.0", "gcc", sid("", "libmpi.so", "libopen_mpi.so"),
                 f"{OPEN_MPI_6} {OB1}"),
    "openmpi6-abi": ("Open MPI 6.0, standard ABI", "gcc", sid("standard_abi", "libmpi_abi.so"),
                     f"{OPEN_MPI_6} {OB1}"),
    "mpich5": ("MPICH 5.0", "gcc", conda("mpich"), MPICH_5),
    "mpich5-ucx": ("MPICH 5.0, shared memory and UCX", "gcc", conda("mpich"),
                   f"{TWO_NODES} MPIR_CVAR_CH4_NETMOD=ucx {MPICH_5}"),
    "mpich5-ofi": ("MPICH 5.0, shared memory and libfabric", "gcc", conda("mpich"),
                   f"{TWO_NODES} MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo "
                   + MPICH_5),
    "mpich5-abi": ("MPICH 5.0, standard ABI", "gcc", "-DMPI_ABI " + conda("mpich", None, "mpi_abi"),
                   MPICH_5),
    "mvapich": ("MVAPICH 4.1", "gcc", conda("mvapich"), f"{MATRIX}/mvapich/bin/mpiexec"),
    "intel": ("Intel MPI 2021.17", "gcc", conda("intel", "mpich", ":libmpi.so.12"), INTEL),
    "intel-ofi": ("Intel MPI 2021.17, libfabric", "gcc", conda("intel", "mpich", ":libmpi.so.12"),
                  INTEL.replace("=shm", "=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo")),
    "intel-abi": ("Intel MPI 2021.17, standard ABI", "gcc",
                  "-DMPI_ABI " + conda("intel", "mpich", "mpi_abi"), INTEL),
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


def build(name, sample):
    _, compiler, flags, _ = BUILDS[name]
    program = str(MATRIX / f"{sample}.{name}")
    subprocess.run(f"{compiler} -O2 -s -D_GNU_SOURCE -I{ROOT}/samples -o {program} "
                   f"{ROOT}/samples/hang/{sample}.c {flags}", shell=True, check=True)
    return program


@contextlib.contextmanager
def hung_job(name, preload, program, mode):
    """Gives the launcher's pid, and what rank 0 has printed."""
    with tempfile.TemporaryDirectory() as folder:
        log = pathlib.Path(folder, "log")
        command = [*BUILDS[name][3].split(), "-n", str(RANKS), "env", f"LD_PRELOAD={preload}",
                   program, mode, str(random.randrange(10**6))]
        with log.open("w") as output:
            job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                   env=os.environ | dict.fromkeys(FOLDER_VARIABLES, folder),
                                   start_new_session=True)
        try:
            wait_for(command, lambda: log.read_text().count("ready=1") == RANKS, 30)
            time.sleep(0.1)
            yield str(job.pid), " ".join(re.findall("rank=0 .*", log.read_text()))
        finally:
            for pid in set(re.findall(r"pid=(\d+) odd", log.read_text())):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            os.killpg(job.pid, signal.SIGKILL)
            job.wait()


def judge(name, preload, program, call, keys):
    """Gives a verdict for the call's name, and for each of those arguments."""
    with hung_job(name, preload, program, f"MPI_{call}") as (_, lines):
        said = dict(re.findall(r"(\w+)=(-?\d+)", lines))
        try:
            reported = wait_for(call, lambda: read_call(said["pid"], f"MPI_{call}"), 4)
        except TimeoutError:
            if not os.path.exists(f"/proc/{said['pid']}"):
                return {"call": "not counted: it returned at once"}
            return {key: "unknown" for key in ["call", "communicator", *keys]}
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
    program = build(name, "any_call")
    cases = [(call, keys.split()) for keys, calls in CALLS.items() for call in calls.split()]
    totals = collections.Counter()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda case: judge(name, preload, program, *case), cases)
        for (call, _), verdicts in zip(cases, results):
            for key, verdict in verdicts.items():
                totals[verdict] += key != "call"
                is_needed = call in RECEIVES and key in ("peer", "tag")
                totals["lost receives"] += is_needed and verdict != "right"
                if verdict != "right":
                    print(f"{name}{' recorded' * bool(preload)}: {call} {key} is {verdict}",
                          file=sys.stderr)
    return totals


def check_receives(name, preload):
    """Yields what is amiss with receives whose requests were used before."""
    program = build(name, "receives")
    for mode, call in (("waitall", "MPI_Waitall"), ("blocking", "MPI_Recv"),
                       ("wildcard", "MPI_Recv")):
        with hung_job(name, preload, program, mode) as (_, lines):
            pid = re.search(r"pid=(\d+)", lines)[1]
            transfers = wait_for(call, lambda: read_call(pid, call), 4)["transfers"]
        truth = re.findall(r"awaits=(\S+)", lines.replace("-1", "any"))
        read = [f"{each['peer']}:{each['tag']}" for each in transfers if each["kind"] == "receive"]
        if read != truth:
            yield f"receives {mode} gives {read}, not {truth}"


def check_hangs(name, preload):
    for sample, mode, cause in HANGS:
        # Open MPI has sessions from release 5 on, and there not over UCX.
        if sample == "sessions" and name.startswith(("openmpi4", "openmpi5-ucx")):
            continue
        with hung_job(name, preload, build(name, sample), mode) as (launcher, _):
            output = subprocess.run([MPIWHY, "--json", "-p", launcher], capture_output=True).stdout
        causes = [each["id"] for each in json.loads(output)["findings"]
                  if each["severity"] == "cause"]
        if causes != [cause]:
            yield f"{sample} {mode} gives the causes {causes}"


def check(name, preload, totals):
    if totals["wrong"]:
        yield "some arguments are wrong"
    if totals["right"] < LEAST_SHARE * (totals["right"] + totals["unknown"]):
        yield f"less than {LEAST_SHARE:.0%} of the arguments are known"
    if totals["lost receives"]:
        yield "a blocked receive lacks its peer or its tag"
    yield from check_receives(name, preload)
    yield from check_hangs(name, preload)


def main():
    print("| Build | Right | Unknown | Wrong | With the recorder |\n|---|---:|---:|---:|---|")
    failures = []
    for name in sys.argv[1:] or BUILDS:
        numbers = []
        for preload in ("", RECORDER):
            totals = count(name, preload)
            numbers += [totals[each] for each in ("right", "unknown", "wrong")]
            failures += [f"FAILED {name}{' recorded' * bool(preload)}: {each}"
                         for each in check(name, preload, totals)]
        print("| %s | %d | %d | %d | %d, %d, %d |" % (BUILDS[name][0], *numbers), flush=True)
    print(*failures, sep="\n", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
