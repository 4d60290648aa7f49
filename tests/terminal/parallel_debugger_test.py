"""Moves between a hung job's ranks in a debugger on a terminal: parallel_debugger_test.py Gdb|Lldb.

MPIWHY_BUILD names the build folder.
"""
import contextlib
import json
import os
import pathlib
import re
import signal
import subprocess
import tempfile
import time
import unittest

from terminal import SECONDS_TO_ANSWER, Terminal

MPIWHY = pathlib.Path(os.environ.get("MPIWHY_BUILD", "build")).resolve() / "bin/mpiwhy"
SOURCE = pathlib.Path(__file__).resolve().parents[2] / "samples/values/uneven_steps.c"
ENVIRONMENT = dict(os.environ, DEBUGINFOD_URLS="")
RANKS = range(4)
EARLY_RANK = 2
CAUSES = [("collective-mismatch", [EARLY_RANK])]
CTRL_C = "\x03"
CTRL_U = "\x15"


def wait_until(what, condition):
    deadline = time.monotonic() + SECONDS_TO_ANSWER
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)


def step_of(rank):
    return 7 if rank == EARLY_RANK else 8


def place_of(rank):
    """A pattern for the file and line of the call in which the rank waits."""
    call = "MPI_Barrier(" if rank == EARLY_RANK else "MPI_Allreduce("
    lines = SOURCE.read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if call in line)
    return rf"{re.escape(SOURCE.name)}:{number}\b"


class HungJob:
    def __init__(self, folder):
        self.folder = folder
        self.program = folder / SOURCE.stem
        self.pids = {}
        subprocess.run(["mpicc.openmpi", "-g", "-O0", SOURCE, "-o", self.program], check=True)
        # Hung ranks spin, and would starve the debugger if they had every processor.
        command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "mpirun.openmpi",
                   "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                   "-n", str(len(RANKS)), self.program, str(EARLY_RANK)]
        # A launcher that is killed leaves its files behind.
        environment = dict(ENVIRONMENT, TMPDIR=str(folder),
                           OMPI_MCA_btl_vader_backing_directory=str(folder))
        with open(folder / "log", "w") as log:
            self.launcher = subprocess.Popen(command, env=environment, cwd=folder, stdout=log,
                                             stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)

    def is_ready(self):
        log = (self.folder / "log").read_text()
        if self.launcher.poll() is not None:
            raise AssertionError(f"the job has ended:\n{log}")
        self.pids = {int(rank): int(pid) for rank, pid in re.findall(r"ready (\d+) (\d+)\n", log)}
        return len(self.pids) == len(RANKS)

    def end(self):
        # A stopped rank would outlive its launcher. The path shows that a pid is still that rank's.
        for pid in self.pids.values():
            with contextlib.suppress(OSError):
                if os.path.samefile(f"/proc/{pid}/exe", self.program):
                    os.kill(pid, signal.SIGKILL)
        self.launcher.terminate()
        try:
            self.launcher.wait(5)
        except subprocess.TimeoutExpired:
            self.launcher.kill()
            self.launcher.wait()

    def causes(self):
        """As the shell's mpiwhy finds them."""
        run = subprocess.run([MPIWHY, "--json", "-p", str(self.launcher.pid)], env=ENVIRONMENT,
                             stdout=subprocess.PIPE, timeout=SECONDS_TO_ANSWER)
        return [(finding["id"], finding["ranks"]) for finding in json.loads(run.stdout)["findings"]
                if finding["severity"] == "cause"]

    def condition(self, rank):
        """Is "free", "stopped" by a signal, "held" by a debugger, "gone", or a mix of states."""
        try:
            statuses = [(task / "status").read_text()
                        for task in pathlib.Path(f"/proc/{self.pids[rank]}/task").iterdir()]
        except (FileNotFoundError, ProcessLookupError):
            return "gone"
        threads = {re.search(r"State:\t(.)", status)[1]
                   + ("" if "TracerPid:\t0\n" in status else " traced") for status in statuses}
        for name, states in [("free", {"R", "S", "D"}), ("stopped", {"T"}), ("held", {"t traced"})]:
            if threads and threads <= states:
                return name
        return ", ".join(sorted(threads))

    def ticks(self, rank):
        """The processor time that the rank has used: utime and stime in proc(5)."""
        fields = pathlib.Path(f"/proc/{self.pids[rank]}/stat").read_text().rpartition(")")[2]
        return sum(map(int, fields.split()[11:13]))

    def wait_until_running(self, rank):
        before = self.ticks(rank)
        wait_until(f"rank {rank} to run", lambda: self.ticks(rank) > before)

    def take_cores(self):
        cores = self.folder / "cores"
        cores.mkdir()
        command = ["gdb", "-q", "-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off",
                   "-iex", "set debug-file-directory /nonexistent"]
        for rank, pid in self.pids.items():
            command += ["-ex", f"attach {pid}", "-ex", f"gcore {cores}/core.{rank}",
                        "-ex", "detach"]
        subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True,
                       timeout=SECONDS_TO_ANSWER)
        return cores


class InEitherDebugger:
    """The tests. A subclass gives the debugger's own words."""

    job = None

    def setUp(self):
        # The tests share a job, unless one has failed and left it stopped or dead.
        if self.job and all(self.job.condition(rank) == "free" for rank in RANKS):
            return
        if self.job:
            self.job.end()
        self.start_job()

    @classmethod
    def start_job(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.job = HungJob(pathlib.Path(scratch.name))
        cls.addClassCleanup(cls.job.end)
        wait_until("every rank to be ready", cls.job.is_ready)
        wait_until("mpiwhy to blame the early rank", lambda: cls.job.causes() == CAUSES)

    def start(self, *arguments):
        # LLDB keeps its history in the home folder.
        self.terminal = Terminal([str(word) for word in [MPIWHY, *self.DEBUGGER, *arguments]],
                                 dict(ENVIRONMENT, HOME=str(self.job.folder)))
        self.addCleanup(self.terminal.close)

    def attach(self, rank):
        self.start("-p", self.job.pids[rank])
        self.wait_for_stop()
        self.expect_ranks(held=[rank])

    def wait_for_prompt(self):
        # LLDB adds a space when it draws the prompt again after an event.
        return self.terminal.wait_for(rf"\({self.DEBUGGER[0]}\) +\Z")

    def wait_for_end_of_command(self):
        return self.wait_for_prompt()

    def wait_for_stop(self, pattern=None):
        self.terminal.wait_for(pattern or self.LOADED)
        self.wait_for_prompt()

    def type_line(self, command):
        self.terminal.type(command + "\r")
        # After an event, LLDB may draw its prompt in the middle of the line.
        self.terminal.wait_for(r"(\(lldb\) )*".join(map(re.escape, command)) + r" *\n")

    def enter(self, command):
        """Returns what the command has printed."""
        self.type_line(command)
        output = self.wait_for_end_of_command()
        self.assertNotIn("Python Exception", output)
        return output

    def quit(self):
        """With a process attached, each debugger asks first."""
        self.type_line("quit")
        self.terminal.wait_for(self.QUIT_QUESTION)
        self.terminal.type("y\r")
        self.assertEqual(self.terminal.wait_for_exit(), 0, self.terminal.screen())

    def expect_ranks(self, held=(), stopped=()):
        """All other ranks are alive, untraced and using the processor."""
        expected = ["held" if rank in held else "stopped" if rank in stopped else "free"
                    for rank in RANKS]
        # A thread takes a moment to stop or to wake.
        deadline = time.monotonic() + 10
        while (found := [self.job.condition(rank) for rank in RANKS]) != expected:
            if time.monotonic() > deadline:
                self.assertEqual(found, expected, self.terminal.screen())
            time.sleep(0.02)
        for rank in RANKS:
            if expected[rank] == "free":
                self.job.wait_until_running(rank)

    def expect_job_unharmed(self):
        self.expect_ranks()
        self.assertEqual(self.job.causes(), CAUSES)

    def expect_selected(self, rank):
        """Asks the debugger's own commands, which know nothing of ranks."""
        self.assertRegex(self.enter(self.SHOW_FRAME), rf"(?s)advance.*{place_of(rank)}")
        self.assertRegex(self.enter("print rank"), rf"(?m)(=|\(int\)) {rank}$")
        self.assertRegex(self.enter("print step"), rf"(?m)(=|\(int\)) {step_of(rank)}$")

    def move(self, command, to, back):
        output = self.enter(command)
        self.assertRegex(output, rf"(?m)^Rank {to} is the target.*{place_of(to)}")
        self.assertRegex(output, rf"To go back: mpiwhy rank {back}\b")
        self.expect_selected(to)

    def expect_every_rank_read(self):
        output = self.enter("mpiwhy print rank")
        for rank in RANKS:
            self.assertRegex(output, rf"(?m)^\s+rank {rank}\s+{rank}$")

    def expect_blame(self):
        output = self.enter("mpiwhy")
        self.assertRegex(output, rf"Cause .* by rank {EARLY_RANK},.*\[collective-mismatch\]")

    def expect_folded_steps(self):
        self.assertRegex(self.enter("mpiwhy print step"), r"\n\s+rank 2\s+7\n\s+ranks 0-1,3\s+8\n")

    def walk(self, after_move):
        """From rank 0 to the early rank and back, and then to the blamed frame."""
        self.expect_blame()
        self.expect_folded_steps()
        self.move(f"mpiwhy rank {EARLY_RANK}", to=EARLY_RANK, back=0)
        after_move(EARLY_RANK)
        self.expect_folded_steps()
        self.move("mpiwhy rank 0", to=0, back=EARLY_RANK)
        after_move(0)
        self.move("mpiwhy frame", to=EARLY_RANK, back=0)
        after_move(EARLY_RANK)

        self.enter(self.SELECT_HELPER_THREAD)
        self.assertNotIn("advance", self.enter(self.SHOW_FRAME))
        self.enter("mpiwhy frame")
        self.expect_selected(EARLY_RANK)

    def test_a_walk_through_a_live_job_leaves_it_as_it_was(self):
        self.attach(0)
        self.walk(after_move=lambda rank: self.expect_ranks(held=[rank]))
        self.enter("detach")
        self.expect_job_unharmed()

    def test_the_same_walk_through_cores(self):
        self.start(*self.open_core(self.job.take_cores() / "core.0"))
        self.wait_for_stop(self.CORE_LOADED)
        # The cores name processes that are still alive, and those must be left alone.
        self.walk(after_move=lambda rank: self.expect_ranks())

    def test_a_rank_stopped_by_a_signal_stays_stopped(self):
        self.attach(0)
        os.kill(self.job.pids[1], signal.SIGSTOP)
        self.expect_ranks(held=[0], stopped=[1])
        self.move("mpiwhy rank 1", to=1, back=0)
        self.move("mpiwhy rank 0", to=0, back=1)
        self.expect_ranks(held=[0], stopped=[1])
        self.quit()
        self.expect_ranks(stopped=[1])
        os.kill(self.job.pids[1], signal.SIGCONT)
        self.expect_job_unharmed()

    def visit_another_rank_while_rank_0_is_held(self):
        self.expect_ranks(held=[0])
        self.move(f"mpiwhy rank {EARLY_RANK}", to=EARLY_RANK, back=0)
        self.expect_ranks(held=[0, EARLY_RANK])
        self.expect_every_rank_read()
        self.move("mpiwhy rank 0", to=0, back=EARLY_RANK)
        self.expect_ranks(held=[0])
        self.move("mpiwhy rank 3", to=3, back=0)
        self.expect_ranks(held=[0, 3])
        self.quit()
        self.expect_job_unharmed()

    def test_an_interrupted_rank_stays_held(self):
        self.attach(0)
        self.type_line("continue")
        self.terminal.wait_for(self.CONTINUING)
        self.job.wait_until_running(0)
        self.terminal.type(CTRL_C)
        self.wait_for_stop(self.INTERRUPTED)
        self.visit_another_rank_while_rank_0_is_held()

    def test_a_rank_at_a_breakpoint_stays_held(self):
        self.attach(0)
        # Open MPI calls this all the time while it waits.
        self.enter(self.BREAK_AT + "opal_progress")
        self.type_line("continue")
        self.wait_for_stop(self.AT_BREAKPOINT)
        self.visit_another_rank_while_rank_0_is_held()

    def test_a_wrong_rank_leaves_the_target_as_it_was(self):
        self.attach(0)
        self.move("mpiwhy rank 1", to=1, back=0)
        for word, error in [("99", "the job has no rank 99"), ("x", "write the rank's number")]:
            self.assertIn(error, self.enter("mpiwhy rank " + word))
            self.expect_selected(1)
            self.expect_ranks(held=[1])
        self.quit()

    def expect_completion(self, keys, *patterns):
        self.terminal.type(keys)
        for pattern in patterns:
            self.terminal.wait_for(pattern)
        self.terminal.type(CTRL_U + "\r")
        self.terminal.wait_for(r"\n")
        self.wait_for_prompt()

    def test_tab_completes_the_commands(self):
        self.start()
        self.wait_for_prompt()
        self.expect_completion("mpiwhy fr\t", "mpiwhy frame ")
        self.expect_completion("mpiwhy pri\t", "mpiwhy print ")
        # The first Tab adds the "k" that both have.
        self.expect_completion("mpiwhy ran\t\t\t", r"\n\s*rank\s", r"\branks\b")


class Gdb(InEitherDebugger, unittest.TestCase):
    DEBUGGER = ["gdb", "-q", "-nx", "-iex", "set debug-file-directory /nonexistent",
                "-iex", "set auto-load off"]
    LOADED = "Attaching to process"
    CORE_LOADED = "Core was generated by"
    CONTINUING = "Continuing"
    INTERRUPTED = "received signal SIGINT"
    BREAK_AT = "break "
    AT_BREAKPOINT = "Breakpoint 1, "
    SHOW_FRAME = "frame"
    SELECT_HELPER_THREAD = "thread 2"
    QUIT_QUESTION = r"\(y or n\) "

    def open_core(self, core):
        return [self.job.program, core]

    def test_tab_offers_the_numbers_of_the_ranks(self):
        self.attach(0)
        self.expect_completion("mpiwhy rank \t\t", r"\n0\s+1\s+2\s+3\s")
        self.quit()


class Lldb(InEitherDebugger, unittest.TestCase):
    DEBUGGER = ["lldb", "--no-lldbinit", "-O", "settings set symbols.enable-external-lookup false",
                "-O", "settings set target.preload-symbols false",
                "-O", "settings set show-progress false", "-O", "settings set term-width 200"]
    LOADED = "Architecture set to"
    CORE_LOADED = "was loaded"
    CONTINUING = "resuming"
    INTERRUPTED = "stop reason = signal SIGSTOP"
    BREAK_AT = "breakpoint set --name "
    AT_BREAKPOINT = "stop reason = breakpoint 1"
    SHOW_FRAME = "frame info"
    SELECT_HELPER_THREAD = "thread select 2"
    QUIT_QUESTION = r"\[Y/n\] "

    def open_core(self, core):
        return ["--core", core, self.job.program]

    def wait_for_end_of_command(self):
        """A late event draws the prompt too, so only the answer to a further command is sure."""
        output = self.wait_for_prompt()
        self.terminal.type("version\r")
        return output + self.terminal.wait_for("lldb version") + self.wait_for_prompt()


if __name__ == "__main__":
    unittest.main()
