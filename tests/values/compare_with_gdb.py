"""Checks `mpiwhy print` against GDB, on the cores of each build of a sample in samples/values.

    python3 tests/values/compare_with_gdb.py build/bin/mpiwhy c++
    python3 tests/values/compare_with_gdb.py build/bin/mpiwhy c --only gcc-O2 --all --keep /tmp/c

Every value that mpiwhy gives must equal GDB's. Where GDB has none, it must equal that of the -O0
build. mpiwhy must give all the values that GDB does at -O0, and 90% of them at -O2.

Without --all, a build asks for every second expression, and the formats take turns, so that each
compiler is asked everything twice at each level of optimization.
"""
import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import builds
from meanings import agrees, describe

READER = Path(__file__).resolve().with_name("read_in_gdb.py")
LEAST_GIVEN = {"-O0": 1, "-O2": 0.9}
LEAST_KNOWN_TO_GDB = 70
UNKNOWN = {"kind": "unknown", "value": "not in this build"}


class Workspace:
    """Makes each build's program, core and truth once, when it is first needed."""

    def __init__(self, root):
        self.root = root

    @functools.cache
    def folder(self, build):
        folder = builds.empty_folder(self.root / str(build))
        if build.format == "debuglink":
            builds.copy_with_debuglink(self.folder(replace(build, format="dwarf5")) / "kinds",
                                       folder)
        else:
            builds.compile_program(build, folder)
        return folder

    @functools.cache
    def core(self, build):
        return builds.crash(self.folder(build))

    @functools.cache
    def truth(self, build):
        folder = program_folder = self.folder(build)
        # In split units, GDB 13 misses thread-local variables and Clang's location lists. The
        # unsplit program has the same code, so its debug information fits this core.
        if build.format == "split":
            program_folder = self.folder(replace(build, format="dwarf5"))
            if builds.machine_code(program_folder) != builds.machine_code(folder):
                raise RuntimeError(f"-gsplit-dwarf changed the code of {build}")
        sources = [str(builds.SAMPLES / each) for each in builds.SOURCES[build.language]]
        ended = subprocess.run(
            [*builds.GDB, "-ex", "set python print-stack full", "-x", READER,
             "-ex", f"python write_truth({build.language!r}, {sources!r}, 'truth.json')",
             program_folder / "kinds", self.core(build)],
            cwd=folder, capture_output=True, text=True, timeout=120)
        if ended.returncode != 0:
            raise RuntimeError(f"GDB could not read {build}: {ended.stderr}")
        return json.loads((folder / "truth.json").read_text())

    def unoptimized_truth(self, build):
        return self.truth(replace(build, optimization="-O0"))


def is_known(truth):
    return truth["kind"] != "unknown"


def expressions_of(truth, unoptimized):
    """Also those that GDB has lost in this build, since a made-up value would show there."""
    return list(dict.fromkeys(expression for each in (unoptimized, truth)
                              for expression in each if is_known(each[expression])))


def expected_without_gdb(expression, truth, unoptimized):
    """Addresses differ between builds, so a pointer is judged by one that equals it at -O0."""
    expected = unoptimized[expression]
    if expected["kind"] == "pointer" and expected["value"]:
        for alias, value in unoptimized.items():
            if value == expected and is_known(truth.get(alias, UNKNOWN)):
                return truth[alias]
    return expected


def ask(mpiwhy, core, expression):
    """The value and the reason, or None and the error output if mpiwhy itself failed."""
    ended = subprocess.run([mpiwhy, "print", expression, core, "--json"], capture_output=True,
                           text=True, errors="replace", timeout=60)
    if ended.returncode != 0:
        return None, f"exit status {ended.returncode}: {ended.stderr.strip()}"
    (answer,) = json.loads(ended.stdout)["values"]
    return answer, answer["reason"]


def report_quotes_the_line(mpiwhy, core):
    ended = subprocess.run([mpiwhy, core, "--json", "--with-values"], capture_output=True,
                           text=True, timeout=60)
    evidence = json.loads(ended.stdout)["findings"][0]["evidence"] if ended.returncode == 1 else []
    return any(re.match(r"kinds\.\w+:\d+: .*=", line) for line in evidence)


def judge(expression, answer, truth, unoptimized, language):
    if answer is None:
        return "wrong"
    gdb_knows = is_known(truth.get(expression, UNKNOWN))
    if answer["value"] is None:
        return "missing" if gdb_knows else "lost"
    if gdb_knows:
        return "given" if agrees(answer["value"], truth[expression], language) else "wrong"
    expected = expected_without_gdb(expression, truth, unoptimized)
    return "beyond GDB" if agrees(answer["value"], expected, language) else "wrong"


def check(build, workspace, options):
    truth, unoptimized = workspace.truth(build), workspace.unoptimized_truth(build)
    expressions = expressions_of(truth, unoptimized)
    if not options.all:
        expressions = expressions[list(builds.FORMATS).index(build.format) % 2::2]
    with ThreadPoolExecutor(options.jobs) as pool:
        answers = list(pool.map(functools.partial(ask, options.mpiwhy, workspace.core(build)),
                                expressions))
    counts = Counter()
    details = []
    for expression, (answer, reason) in zip(expressions, answers):
        verdict = judge(expression, answer, truth, unoptimized, build.language)
        counts[verdict] += 1
        if verdict in ("wrong", "missing", "beyond GDB"):
            said = (answer and answer["value"]) or f"nothing ({reason})"
            at_o0 = ("" if build.optimization == "-O0"
                     else f"; at -O0 {describe(unoptimized.get(expression, UNKNOWN))}")
            details.append(f"  {verdict}: {expression}: mpiwhy {said}; "
                           f"GDB {describe(truth.get(expression, UNKNOWN))}{at_o0}")

    asked_and_known = sum(is_known(truth.get(each, UNKNOWN)) for each in expressions)
    known = sum(map(is_known, truth.values()))
    if known < LEAST_KNOWN_TO_GDB:
        details.append(f"  GDB found only {known} values, so this build tests too little")
    has_report = report_quotes_the_line(options.mpiwhy, workspace.core(build))
    if not has_report:
        details.append("  the report does not quote the failing line")
    has_passed = (has_report and known >= LEAST_KNOWN_TO_GDB and not counts["wrong"]
                  and counts["given"] >= LEAST_GIVEN[build.optimization] * asked_and_known)
    print(f"{build}: {len(expressions)} expressions, {asked_and_known} known to GDB, "
          + ", ".join(f"{counts[each]} {each}"
                      for each in ("given", "wrong", "missing", "beyond GDB"))
          + ("" if has_passed else ": FAILED"), *details, sep="\n", flush=True)
    return has_passed


def list_truth(build, workspace):
    truth = workspace.truth(build)
    print(f"{build}: {sum(map(is_known, truth.values()))} values")
    for expression in expressions_of(truth, workspace.unoptimized_truth(build)):
        print(f"  {expression} = {describe(truth.get(expression, UNKNOWN))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mpiwhy", type=lambda path: Path(path).resolve())
    parser.add_argument("language", choices=builds.SOURCES)
    parser.add_argument("--only", default="", metavar="SUBSTRING",
                        help="the builds with this in their name, such as gcc-O2-split")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for builds and cores")
    parser.add_argument("--all", action="store_true", help="ask each build for every expression")
    parser.add_argument("--list", action="store_true", help="only list GDB's values")
    parser.add_argument("--jobs", type=int, default=min(4, len(os.sched_getaffinity(0))),
                        help="how many compilers, or runs of mpiwhy, at once")
    options = parser.parse_args()
    chosen = [each for each in builds.all_builds(options.language) if options.only in str(each)]
    if not chosen:
        parser.error(f"no build has {options.only} in its name")

    with tempfile.TemporaryDirectory(prefix="values-") as temporary:
        workspace = Workspace(Path(options.keep or temporary).resolve())
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(workspace.core, [each for each in chosen if each.format != "debuglink"]))
        if options.list:
            for build in chosen:
                list_truth(build, workspace)
            return 0
        results = [check(build, workspace, options) for build in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
