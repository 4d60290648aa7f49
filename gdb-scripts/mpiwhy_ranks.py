"""Moves GDB to another rank's process or core, and to a frame there."""

import contextlib
import signal
from typing import List, Optional

import gdb

from mpiwhy_debuggee import Debuggee


def quietly(command: str) -> None:
    gdb.execute(command, to_string=True)


def use_program(path: str) -> None:
    if path:
        quietly('file "%s"' % path.replace("\\", "\\\\").replace('"', '\\"'))


def is_merely_attached() -> bool:
    """Whether the user has not stopped it since: a step, a breakpoint or Ctrl-C leaves a signal."""
    debuggee = Debuggee()
    inferior = gdb.selected_inferior()
    with debuggee.selection_kept():
        for thread in inferior.threads():
            thread.switch()
            if debuggee.signal().get("signal", signal.SIGSTOP) != signal.SIGSTOP:
                return False
    return bool(inferior.was_attached)


def state_of(pid: int) -> str:
    with contextlib.suppress(OSError), open("/proc/%d/stat" % pid, errors="replace") as stat:
        return stat.read().rpartition(")")[2].split()[0]
    return ""


def find_inferior(pid: int) -> Optional[gdb.Inferior]:
    return next((each for each in gdb.inferiors() if each.pid == pid), None)


def attach(request: str) -> str:
    """Says what became of the process that was the target."""
    numbers, program = request.split("\0")
    pid = int(numbers.split()[0])
    left = gdb.selected_inferior()
    left_pid = left.pid
    is_let_go = is_merely_attached()
    with Debuggee.setting("confirm", "off"):
        if is_let_go:
            quietly("detach")
        held = find_inferior(pid)
        try:
            if held is not None:
                quietly("inferior %d" % held.num)
            else:
                attach_anew(pid, program, left if is_let_go else None)
        except gdb.error:
            quietly("inferior %d" % left.num)
            if is_let_go:
                quietly("attach %d" % left_pid)
            raise
    return "held" if not is_let_go else "stopped" if state_of(left_pid) == "T" else ""


def attach_anew(pid: int, program: str, free: Optional[gdb.Inferior]) -> None:
    if free is None:
        program = program or gdb.current_progspace().filename or ""
        if find_inferior(0) is None:
            quietly("add-inferior")
        free = find_inferior(0)
    if free is not None:
        quietly("inferior %d" % free.num)
    use_program(program)
    quietly("attach %d" % pid)


def load(request: str) -> str:
    core, program = request.split("\0")
    with Debuggee.setting("confirm", "off"):
        use_program(program)
        # From version 16, GDB takes quotes and backslashes in this name as a shell would.
        if int(gdb.VERSION.split(".")[0].split()[-1]) >= 16:
            core = "".join(each if each.isalnum() or each == "/" else "\\" + each for each in core)
        quietly("core-file " + core)
    return ""


def select(request: str) -> str:
    tid, pc, earlier, inlined = map(int, request.split())
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] == tid:
            thread.switch()
    inner: List[gdb.Frame] = []
    frame: Optional[gdb.Frame] = gdb.newest_frame()
    while frame is not None:
        inner.append(frame)
        if frame.type() != gdb.INLINE_FRAME:
            if frame.pc() == pc and frame.type() != gdb.TAILCALL_FRAME:
                if earlier == 0:
                    inner[max(0, len(inner) - 1 - inlined)].select()
                    return ""
                earlier -= 1
            inner = []
        frame = frame.older()
    raise gdb.error("GDB does not show the frame at %#x, so it is not selected" % pc)


MOVES = {"attach": attach, "load": load, "select": select}
