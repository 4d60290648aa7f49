"""Has the kernel dump the cores of crashing and hanging samples, on whatever machine this runs.

    make_cores.py SAMPLES OUTPUT [TEXT]

Each case whose name has TEXT gets a folder in OUTPUT, with its cores, its program's path and
what it printed.
"""
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PYTHON_SAMPLE = Path(__file__).resolve().parents[2] / "samples/languages/stacks.py"
STRIPPED = "variants/stripped_pie_lazy/"
# Any two of the samples' flags meet in one of these, which take turns.
BUILDS = [STRIPPED, "variants/stripped_fixed_now/", "variants/debug_pie_now/",
          "variants/debug_fixed_lazy/", ""]
STANDIN = "LD_PRELOAD=@libstandin.so "


def modes(program, words):
    return [f"@{program} {each}" for each in words.split()]


# @ stands for the folder of a build.
IN_EVERY_BUILD = [
    STANDIN + "@partial_preload", STANDIN + "@partial_preload thread", STANDIN + "@aligned_new",
    "@linked_in", "@hidden_allocator @libhidden_plugin.so", "@second_libc @libplugin.so",
    "LD_PRELOAD=libjemalloc.so.2 @deepbind host-frees @libplugin.so",
    "LD_PRELOAD=libjemalloc.so.2 @deepbind plugin-frees @libplugin.so",
    "LD_PRELOAD=@libcounting.so @double_free medium",
    "@own_interface libmimalloc.so.2 mi_malloc", "LD_PRELOAD=libmpi.so.40 @wrong_mpi",
    *modes("double_free", "small fast medium merged huge trimmed thread"),
    *modes("heap_overrun", "free-next free-same malloc"),
    *modes("invalid_free", "stack static middle middle-of-large member realloc"),
    *modes("stack_overflow", "recursion thread large-frame"),
    *modes("bad_pointer", "null-read null-write null-call null-strlen unmapped read-only garbage "
           "smashed"),
    "@gives_up assert"]
CRASHES = [each.replace("@", "@" + BUILDS[index % len(BUILDS)])
           for index, each in enumerate(IN_EVERY_BUILD)] + [
    *modes("odd_frames", "leaf alloca handler clock atomic binding no-execute thread-local "
           "tagged-twice tagged-gone"),
    *modes("instructions", "trap xop"), *modes("blocks", "overrun late-write"),
    "@bad_lines chain", f"/usr/bin/python3 {PYTHON_SAMPLE} crash"]
WAITS = [f"@{STRIPPED}every_wait", f"/usr/bin/python3 {PYTHON_SAMPLE} deadlock"]
HANGS = [("openmpi", "messages ring"), ("mpich", "messages tags"), ("mpich", "messages waitall"),
         ("openmpi", "messages large-isends"), ("openmpi", "collectives skip"),
         ("openmpi", "collectives root"), ("mpich", "collectives root"),
         ("openmpi", "locks opposite-order"),
         ("mpich", "locks handler")]
RANKS = 3
DEADLINE_SECONDS = 120


def name_of(command):
    return re.sub(r"[^\w.-]+", "_", command.replace(str(PYTHON_SAMPLE.parent), "")).strip("_")


def wait_until(is_done):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not is_done():
        assert time.monotonic() < deadline, "a sample did not get there in time"
        time.sleep(0.05)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def start(words, folder):
    with open(folder / "printed", "wb") as printed:
        return subprocess.Popen(["env", *words], cwd=folder, stdin=subprocess.PIPE, stdout=printed,
                                stderr=printed)


def crash(words, folder):
    with start(words, folder) as process:
        process.wait(DEADLINE_SECONDS)


def wait_and_quit(words, folder):
    with start(words, folder) as process:
        wait_until(lambda: "ready" in (folder / "printed").read_text())
        time.sleep(1)
        process.send_signal(signal.SIGQUIT)
        process.wait(DEADLINE_SECONDS)


def hang(words, folder):
    """The launcher is stopped meanwhile, so that it kills no rank while that dumps."""
    in_own_folder = 'mkdir rank$$ && cd rank$$ && exec env --default-signal=QUIT "$@"'
    launcher = [f"mpirun.{words[0].rpartition('.')[2]}", "-n", str(RANKS)]
    if launcher[0].endswith("openmpi"):
        launcher += ["--allow-run-as-root", "--oversubscribe"]

    def pids():
        return [int(each) for each in
                re.findall(r"pid=(\d+) .*ready=1", (folder / "printed").read_text())]

    with start([f"TMPDIR={folder}", f"OMPI_MCA_btl_vader_backing_directory={folder}", *launcher,
                "sh", "-c", in_own_folder, "sh", *words], folder) as process:
        try:
            wait_until(lambda: len(pids()) == RANKS)
            time.sleep(1)
            process.send_signal(signal.SIGSTOP)
            parents = {int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])
                       for pid in pids()}
            for number, targets in (signal.SIGSTOP, [*parents, *pids()]), (signal.SIGQUIT, pids()):
                for pid in targets:
                    os.kill(pid, number)
            for pid in pids():
                os.kill(pid, signal.SIGCONT)
            wait_until(lambda: all(state_of(pid) == "Z" for pid in pids()))
            for pid in parents:
                os.kill(pid, signal.SIGKILL)
        finally:
            process.kill()


def cases():
    yield from ((each, crash) for each in CRASHES)
    yield from ((each, wait_and_quit) for each in WAITS)
    for mpi, job in HANGS:
        program, mode = job.split()
        yield f"@{STRIPPED}{program}.{mpi} {mode} 7", hang


def main():
    samples, output, text = Path(sys.argv[1]).resolve(), Path(sys.argv[2]), "".join(sys.argv[3:])
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    for command, run in cases():
        if text not in name_of(command):
            continue
        kept = output / name_of(command)
        kept.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            words = [each.replace("@", f"{samples}/") for each in command.split()]
            run(words, folder)
            (kept / "program").write_text(next(each for each in words if "=" not in each))
            (kept / "printed").write_bytes((folder / "printed").read_bytes())
            for index, core in enumerate([*folder.glob("core*"), *folder.glob("rank*/core*")]):
                subprocess.run(["cp", "--sparse=always", core, kept / f"core.{index}"], check=True)


if __name__ == "__main__":
    main()
