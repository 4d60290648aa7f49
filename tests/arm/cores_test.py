"""Reads fresh AArch64 cores on this machine, and compares them with its own and with gdb-multiarch.

    cores_test.py BUILD [--only TEXT] [--keep FOLDER]

The samples are those of BUILD and of build/arm. VM_KERNEL may name another kernel to dump them.
With --keep, cores that are already in the folder are read again.
"""
import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SYSROOT = PROJECT / "build/arm64"
sys.path.insert(0, str(PROJECT / "tests/generated"))
from cores import require_kernel_cores  # noqa: E402

# Prints each thread's frames, without those that only debug information shows.
IN_GDB = """python
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, pcs = gdb.newest_frame(), []
    while frame is not None and len(pcs) < %d:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            pcs.append(frame.pc())
        frame = frame.older()
    print("stack", thread.ptid[1], *pcs)
"""
FRAMES_COMPARED = 24


def make_cores(build, folder, text):
    maker = ["/usr/bin/python3", "-B", PROJECT / "tests/arm/make_cores.py"]
    if not (folder / "own").exists():
        subprocess.run([*maker, build / "samples", folder / "own", text], check=True)
    if not (folder / "arm").exists():
        subprocess.run([PROJECT / "tests/in_vm.sh", "--arm", *maker, PROJECT / "build/arm/samples",
                        folder / "arm", text], check=True, cwd=PROJECT,
                       env={**os.environ, "VM_OUTPUT": folder})


def report_on(build, case, *options):
    done = subprocess.run([build / "bin/mpiwhy", *sorted(case.glob("core.*")), "--json", *options],
                          capture_output=True, text=True)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return json.loads(done.stdout)


def stacks_in_gdb(core, program):
    if program.startswith("/usr"):
        program = f"{SYSROOT}{program}"
    # The samples and their libraries lie outside the sysroot.
    folders = f"{Path(program).parent}:{PROJECT}/build/arm/samples"
    printed = subprocess.run(
        ["gdb-multiarch", "-q", "-nx", "-batch", "-iex", f"set sysroot {SYSROOT}",
         "-iex", f"set solib-search-path {folders}", "-ex", "set backtrace past-main on",
         "-ex", IN_GDB % FRAMES_COMPARED, program, core], capture_output=True, text=True).stdout
    stacks = [list(map(int, line.split()[1:])) for line in printed.splitlines()
              if line.startswith("stack ")]
    return {tid: list(map(hex, pcs)) for tid, *pcs in stacks}


def conclusions(report):
    return [(each["id"], each["severity"], each["certainty"], each["ranks"])
            for each in report["findings"]]


def unread(report, for_want_of_replica):
    return [(for_want_of_replica in each["reason"]) for each in report["unread"]]


def waits(report):
    """Without addresses and tids. A spinning rank is in a system call only now and then."""
    return sorted((rank["rank"] or 0, thread["wait"]["kind"], thread["wait"]["owner"] is not None)
                  for rank in report["ranks"] for thread in rank["threads"]
                  if thread["wait"] and not thread["helper"] and not thread["mpi"])


def python_lines(report):
    return sorted([(frame["function"], frame["line"]) for frame in thread["frames"]
                   if (frame["file"] or "").endswith(".py")]
                  for rank in report["ranks"] for thread in rank["threads"])


def check_truth(report, printed):
    said = dict(re.findall(r"^(address|pointer)=(0x\w+)", printed, re.MULTILINE))
    first = report["ranks"][0]
    if "address" in said:
        assert first["crash"]["address"] == said["address"], (first["crash"], said)
    if "pointer" in said:
        assert first["allocator"]["pointer"]["address"] == said["pointer"], first["allocator"]
    for number, peer, tag in re.findall(r"rank=(\d+) .*peer=(\d+) tag=(\d+) ready", printed):
        rank = next(each for each in report["ranks"] if each["rank"] == int(number))
        call = rank["threads"][0]["mpi"]
        assert call["peer"] in (None, int(peer)) and call["tag"] in (None, int(tag)), call


def check_stacks(report, program):
    """Returns how many frames were compared."""
    count = 0
    for rank in report["ranks"]:
        theirs = stacks_in_gdb(rank["source"], program)
        for thread in rank["threads"]:
            # The only recursions here are of one function, and mpiwhy folds them.
            ours = [each["pc"] for each in thread["frames"] if not each["inlined"]
                    and not each["python"] for _ in range(1 + min(each["folded"], FRAMES_COMPARED))]
            # GDB shows an overwritten return address as a frame.
            wanted = [pc for pc in theirs[thread["tid"]]
                      if f"return address {pc} " not in (thread["cut_because"] or "")]
            assert ours[:FRAMES_COMPARED] == wanted, (ours, wanted)
            count += len(wanted)
    return count


def check_case(build, folder, name):
    own = report_on(build, folder / "own" / name, "--no-replica")
    arm = report_on(build, folder / "arm" / name, "--sysroot", SYSROOT)
    assert unread(arm, "cannot run on this") == unread(own, "--no-replica"), arm["unread"]
    assert conclusions(arm) == conclusions(own), (conclusions(arm), conclusions(own))
    assert waits(arm) == waits(own), (waits(arm), waits(own))
    assert python_lines(arm) == python_lines(own), (python_lines(arm), python_lines(own))
    check_truth(arm, (folder / "arm" / name / "printed").read_text())
    if name.endswith("leaf"):
        for variable, value in ("own_step", "0.125"), ("wide_step", "-2.5"):
            printed = subprocess.check_output([build / "bin/mpiwhy", "print", variable, "--sysroot",
                                               SYSROOT, folder / "arm" / name / "core.0"])
            assert value.encode() in printed, printed
    if name.endswith("no-execute"):  # GDB does not get out of memory that has no symbols.
        assert arm["ranks"][0]["threads"][0]["frames"][1]["function"] == "main"
        return 0
    return check_stacks(arm, (folder / "arm" / name / "program").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    require_kernel_cores()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        build, folder = options.build.resolve(), (options.keep or Path(scratch)).resolve()
        make_cores(build, folder, options.only)
        names = sorted(each for each in os.listdir(folder / "own") if options.only in each)
        checks = {name: pool.submit(check_case, build, folder, name) for name in names}
        failed = {name: each.exception() for name, each in checks.items() if each.exception()}
    for name, error in failed.items():
        print(f"FAILED {name}: {error!r}")
    frames = sum(each.result() for name, each in checks.items() if name not in failed)
    print(f"{len(names) - len(failed)} of {len(names)} cases agree, with {frames} frames as in GDB")
    return 1 if failed or not frames else 0


if __name__ == "__main__":
    sys.exit(main())
