"""Runs the crash, heap and thread samples on other releases of glibc.

    glibcs.py MPIWHY RELEASE... [--only TEXT]

Each release is a folder build/glibc-RELEASE. A sample must get the findings there that it gets on
the system's glibc, as certain, and the addresses that it prints itself.
"""
import argparse
import concurrent.futures
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cores import SKIPPED, allow_cores, require_kernel_cores

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "samples"
PORTABLE = ROOT / "build/portable-libraries/lib"
OLDEST = ROOT / "build/glibc-2.17/x86_64-conda-linux-gnu/sysroot"
STANDIN = "LD_PRELOAD=./libstandin.so"
JEMALLOC = f"LD_PRELOAD={PORTABLE}/libjemalloc.so.2"

LIBRARIES = {"libstandin.so": "standin_malloc.c", "libcounting.so": "counting_malloc.c",
             "libplugin.so": "plugin.c"}
# As the other tests build them: these with lines and variables, the rest optimized and stripped.
WITH_DEBUG_INFORMATION = {"heap/blocks.c", "heap/objects.cpp", "hang/every_wait.c"}

CRASHES = {
    "allocator/partial_preload.c": [f"{STANDIN} @", f"{STANDIN} @ thread"],
    "allocator/deepbind.c": [f"{JEMALLOC} @ plugin-frees ./libplugin.so",
                             f"{JEMALLOC} @ host-frees ./libplugin.so",
                             f"{JEMALLOC} @ plugin-frees-and-counts ./libplugin.so"],
    "allocator/second_libc.c": ["@ ./libplugin.so"],
    "allocator/own_interface.c": [f"@ {PORTABLE}/libtbbmalloc.so.2 scalable_malloc"],
    "allocator/lost_pointer.c": [f"@ passed-on {PORTABLE}/libtbbmalloc.so.2 scalable_malloc",
                                 f"@ passed-on-stack {PORTABLE}/libtbbmalloc.so.2 scalable_malloc"],
    "allocator/double_free.c": "small fast medium merged huge trimmed thread".split()
    + ["LD_PRELOAD=./libcounting.so @ medium"],
    "allocator/heap_overrun.c": "free-next free-same malloc before-large".split(),
    "allocator/invalid_free.c": "stack static middle middle-of-large member realloc".split(),
    "allocator/late_damage.c": "twice-then-merge twice-then-null write-after-free "
                               "overrun-then-null number-as-pointer null-member heap-hole".split(),
    "crash/stack_overflow.c": "recursion thread large-frame coroutine".split(),
    "crash/bad_pointer.c": "null-read null-write null-call null-strlen unmapped read-only garbage "
                           "smashed misaligned".split(),
    "crash/gives_up.c": ["assert", "divide"],
    "heap/blocks.c": "overrun underrun neighbour variables list large late-write negative "
                     "index".split(),
    "heap/objects.cpp": ["vector", "virtual"],
}
FOLLOWED = "one-byte overrun large late-write twice".split()

# Where glibc leaves other traces: the releases, and the findings there.
DIFFERENT = {
    # Without a tcache, a second free can break a list in the same way.
    "late_damage write-after-free": (range(26), ["heap-corruption cause possible"]),
    # Without fast bins, the second free is noticed at once.
    "late_damage twice-then-null": (range(43, 100), ["double-free cause proved"]),
    "late_damage twice-then-merge": (range(43, 100), ["double-free cause proved"]),
}
# Some bugs pass unnoticed on some releases, and leave no core.
MAX_WITHOUT_CRASH = 6

HOLDS_THE_GIL = """
import ctypes, threading, time
threading.Thread(target=lambda: [time.sleep(0.01) for _ in iter(int, 1)]).start()
print("ready", flush=True)
ctypes.PyDLL(None).pause()
"""


class Glibc:
    def __init__(self, release, work):
        self.folder = Path(work, release)
        self.folder.mkdir()
        root = ROOT / f"build/glibc-{release}"
        libc = Path("/lib/x86_64-linux-gnu/libc.so.6") if release == "system" else next(
            root.glob("**/libc.so.6"), None)
        if libc is None:
            print(f"{root} is missing: scripts/get-test-inputs.sh or scripts/matrix.sh fetches it")
            sys.exit(1 if "CI" in os.environ else SKIPPED)
        self.without_crash = []
        self.libraries = libc.resolve().parent
        self.loader = self.libraries / "ld-linux-x86-64.so.2"
        self.version = re.search(rb"release version (2\.\d+)", libc.read_bytes())[1].decode()

    def link(self, name, compiled, *flags):
        """Against the oldest glibc, as a program is that sites pass around."""
        subprocess.run(["cc", f"--sysroot={OLDEST}", f"-B{OLDEST}/usr/lib64",
                        f"-L{OLDEST}/usr/lib64", compiled, "-o", self.folder / name,
                        "-pthread", "-ldl", *flags,
                        "-Wl,--as-needed", PORTABLE / "libstdc++.so.6", PORTABLE / "libgcc_s.so.1",
                        "-lm", f"-Wl,--disable-new-dtags,-rpath,{PORTABLE}:{self.libraries}",
                        f"-Wl,-rpath-link,{OLDEST}/lib64", f"-Wl,--dynamic-linker,{self.loader}"],
                       check=True)


def build(source, glibcs, work, library=None):
    has_lines = source in WITH_DEBUG_INFORMATION
    compiled = Path(work, Path(source).stem + ".o")
    subprocess.run(["cc", "-c", "-fPIC", "-D_GNU_SOURCE", f"-I{SAMPLES}", SAMPLES / source,
                    *(["-g", "-fno-builtin"] if has_lines else ["-O2"]), "-o", compiled],
                   check=True)
    for glibc in glibcs:
        glibc.link(library or compiled.stem, compiled, *["-s"] * (not has_lines),
                   *["-shared"] * bool(library))


def report_on(*words):
    output = subprocess.run([MPIWHY, *words, "--json"], capture_output=True, timeout=60).stdout
    return json.loads(output)


def findings_in(report):
    return [f"{each['id']} {each['severity']} {each['certainty']}" for each in report["findings"]]


def printed(output):
    return dict(re.findall(r"^([a-z-]+)=(0x[0-9a-f]+|0) ", output, re.M))


def crash(glibc, program, case):
    line = (case if "@" in case else f"@ {case}").replace("./", f"{glibc.folder}/")
    with tempfile.TemporaryDirectory() as folder:
        ended = subprocess.run(["env", "LIBC_FATAL_STDERR_=1",
                                *line.replace("@", str(glibc.folder / program)).split()],
                               cwd=folder, capture_output=True, text=True, errors="replace",
                               timeout=60)
        if ended.returncode >= 0:
            return None
        report = report_on(*Path(folder).glob("core*"))
    facts = findings_in(report)
    truth, pointer = printed(ended.stdout), report["ranks"][0]["allocator"]["pointer"]
    if "pointer" in truth and pointer and pointer["address"] != truth["pointer"]:
        facts.append("a wrong pointer")
    return facts + [each["reason"] for each in report["unread"]]


def follow_heap(glibc, mode):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([MPIWHY, "run", "--heap=guard", "--save", "saved", "--",
                        glibc.folder / "blocks", mode], cwd=folder, capture_output=True, timeout=60)
        return findings_in(report_on(Path(folder, "saved")))


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as program:
        try:
            output = ""
            while "ready" not in output:
                output += program.stdout.readline() or sys.exit(f"{command} has ended")
            yield program, printed(output)
        finally:
            program.kill()


def settled_threads(pid, is_settled):
    deadline = time.monotonic() + 20
    while True:
        threads = report_on("threads", "-p", str(pid))["ranks"][0]["threads"]
        if is_settled(threads) or time.monotonic() > deadline:
            return threads


def waits(glibc):
    """Before and after a stop, which makes the kernel restart the waits that have a timeout."""
    facts = []
    with running(glibc.folder / "every_wait") as (program, truth):
        for _ in range(2):
            threads = settled_threads(program.pid, lambda all: not any(t["moved"] for t in all))
            names = {each["tid"]: each["name"] for each in threads}
            for each in threads:
                wait = each["wait"]
                is_right = truth.get(each["name"], wait["address"]) == wait["address"]
                facts.append([each["name"], wait["kind"], names.get(wait["owner"]), wait["timed"],
                              (wait["system_call"] or "").removeprefix("clock_"), is_right,
                              wait["kind"] in ("arena", "loader") or wait["symbol"]])
            text = subprocess.run([MPIWHY, "threads", "-p", str(program.pid)], capture_output=True,
                                  text=True).stdout
            facts += re.findall(r"^ {6}.*\((every_wait\.c:\d+)\)$", text, re.M)
            facts += re.findall(r"\d of \d have arrived", text)
            program.send_signal(signal.SIGSTOP)
            os.waitpid(program.pid, os.WUNTRACED)
            program.send_signal(signal.SIGCONT)
    return facts


def blocks(glibc):
    with running(glibc.folder / "healthy") as (program, truth):
        pointers = {name: report_on("alloc", "--address", address, "-p", str(program.pid))
                    ["ranks"][0]["allocator"]["pointer"]
                    for name, address in truth.items() if name != "ready"}
    return [[name, each["place"], each["state"], each["certainty"], bool(each["owner"])]
            for name, each in pointers.items()]


def gil(glibc):
    with running(glibc.loader, "--library-path", glibc.libraries, "/usr/bin/python3", "-c",
                 HOLDS_THE_GIL) as (program, _):
        waiter = settled_threads(program.pid, lambda all: (all[1]["wait"] or {}).get("owner"))[1]
        wait = waiter["wait"] or {}
        return [wait.get("kind"), wait.get("owner") == program.pid]


def compare(name, check, system, others):
    expected = check(system)
    if not expected:
        return [f"{name}: nothing is found on the system's glibc"]
    faults = []
    for glibc in others:
        releases, there = DIFFERENT.get(name, ([], None))
        wanted = there if int(glibc.version[2:]) in releases else expected
        if (got := check(glibc)) is None:
            glibc.without_crash.append(name)
        elif got != wanted:
            if len(got) == len(wanted):
                got, wanted = zip(*[pair for pair in zip(got, wanted) if pair[0] != pair[1]])
            faults.append(f"{name}, on glibc {glibc.version}: {got}, and not {wanted}")
    return faults


def main(releases, only):
    require_kernel_cores()
    allow_cores()
    checks = {"waits": waits, "blocks": blocks, "gil": gil}
    for source, cases in CRASHES.items():
        for case in cases:
            program = Path(source).stem
            name = f"{program} {case.split('@')[-1].strip()}".replace(f"{PORTABLE}/", "")
            checks[name + " preloaded" * case.startswith("LD_")] = (
                lambda glibc, program=program, case=case: crash(glibc, program, case))
    for mode in FOLLOWED:
        checks[f"--heap {mode}"] = lambda glibc, mode=mode: follow_heap(glibc, mode)
    checks = {name: check for name, check in checks.items() if only in name}
    with tempfile.TemporaryDirectory() as work, concurrent.futures.ThreadPoolExecutor(2) as pool:
        system, *others = glibcs = [Glibc(each, work) for each in ["system", *releases]]
        for name, source in LIBRARIES.items():
            build(f"allocator/libraries/{source}", glibcs, work, name)
        list(pool.map(lambda source: build(source, glibcs, work),
                      [*CRASHES, "hang/every_wait.c", "allocator/healthy.c"]))
        # The system's Python does not start on an older glibc.
        newer = [each for each in others if each.version > system.version]
        faults = sum(pool.map(lambda name: compare(name, checks[name], system,
                                                   newer if name == "gil" else others), checks), [])
    for glibc in others:
        print(f"No crash on glibc {glibc.version}: {', '.join(glibc.without_crash) or 'none'}")
        if len(glibc.without_crash) > MAX_WITHOUT_CRASH:
            faults.append(f"too few samples crash on glibc {glibc.version}")
    print(*faults, sep="\n")
    print(f"{len(checks)} cases on glibc {', '.join(each.version for each in glibcs)}: "
          f"{len(faults)} differ")
    return 1 if faults else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mpiwhy", type=os.path.abspath)
    parser.add_argument("releases", nargs="+")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    arguments = parser.parse_args()
    MPIWHY = arguments.mpiwhy
    sys.exit(main(arguments.releases, arguments.only))
