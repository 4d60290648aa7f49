"""Records CUDA calls with breakpoints, for `mpiwhy cuda --watch`. See docs/development.md."""

import contextlib
import functools
import itertools
import os
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import gdb
import mpiwhy_registers
from mpiwhy_debuggee import Debuggee


class Breakpoint(gdb.Breakpoint):
    """A hidden breakpoint that calls back, and never stops."""

    def __init__(self, address: int, on_hit: Callable[[], None]) -> None:
        self.on_hit = on_hit
        self.library = gdb.solib_name(address)
        super().__init__("*%d" % address, internal=True)

    def stop(self) -> bool:
        with contextlib.suppress(gdb.error):
            self.on_hit()
        return False


class Call(NamedTuple):
    back: int
    stack_pointer: int  # once it has returned
    outputs: List[int]
    wants_stack: bool


class Watch:
    """Records the calls of the functions that the engine names, as they begin and end."""

    MAX_FRAMES = 40

    def __init__(self) -> None:
        self.lines: List[str] = []
        self.wanted: Dict[str, Tuple[int, bool]] = {}
        self.entries: Dict[int, Breakpoint] = {}
        self.returns: Dict[int, Breakpoint] = {}
        self.under_way: Dict[int, List[Call]] = {}  # by tid

    def start(self, functions: str) -> None:
        if self.wanted:
            return
        for name, outputs, wants_stack in map(str.split, functions.splitlines()):
            self.wanted[name] = (int(outputs), wants_stack == "1")
        gdb.events.new_objfile.connect(self.on_new_file)
        gdb.events.exited.connect(self.forget)
        self.set_breakpoints()

    def stop(self) -> None:
        if self.wanted:
            gdb.events.new_objfile.disconnect(self.on_new_file)
            gdb.events.exited.disconnect(self.forget)
        self.wanted = {}
        self.forget()

    def forget(self, event: object = None) -> None:
        for each in [*self.entries.values(), *self.returns.values()]:
            each.delete()
        self.lines, self.entries, self.returns, self.under_way = [], {}, {}, {}

    def on_new_file(self, event: gdb.NewObjFileEvent) -> None:
        """The file may lie where another one was, and GDB would put our breakpoints into it."""
        name = os.path.basename(event.new_objfile.filename or "")
        is_watched = name.startswith("libcuda.") or "mpi" in name
        awaited = {call.back for calls in self.under_way.values() for call in calls}
        for address in set(self.returns) - awaited:
            self.returns.pop(address).delete()
        for address, each in list(self.entries.items()):
            if is_watched or gdb.solib_name(address) != each.library:
                self.entries.pop(address).delete()
        if is_watched:
            self.set_breakpoints()

    def set_breakpoints(self) -> None:
        """At the first instructions: GDB's own place, after the prologue, may lose an argument."""
        if not gdb.selected_inferior().pid:
            return
        for name in self.wanted:
            with contextlib.suppress(gdb.error):
                # A command that fails here would make GDB stop waiting for the program.
                address = int(gdb.parse_and_eval(name).address or 0)
                if address and address not in self.entries and gdb.solib_name(address):
                    hit = functools.partial(self.enter, name)
                    self.entries[address] = Breakpoint(address, hit)

    @staticmethod
    def register(name: str) -> int:
        return Debuggee.unsigned(gdb.newest_frame().read_register(name))

    @staticmethod
    def word(address: int) -> int:
        return int.from_bytes(Debuggee().read(address, 8), "little")

    def write(self, verb: str, *fields: object) -> None:
        self.lines.append(" ".join(map(str, (verb, *gdb.selected_thread().ptid[:2], *fields))))

    def enter(self, name: str) -> None:
        outputs, wants_stack = self.wanted[name]
        arguments = [self.register(each) for each in mpiwhy_registers.ARGUMENTS]
        stack_pointer = self.register("sp")
        link = mpiwhy_registers.LINK
        back = self.register(link) if link else self.word(stack_pointer)
        call = Call(back, stack_pointer + (0 if link else 8), arguments[:outputs], wants_stack)
        self.write("enter", name, *arguments, call.back)
        self.under_way.setdefault(gdb.selected_thread().ptid[1], []).append(call)
        if call.back not in self.returns:
            self.returns[call.back] = Breakpoint(call.back, self.leave)

    def leave(self) -> None:
        # A function that made a tail call returns together with its callee.
        calls = self.under_way.get(gdb.selected_thread().ptid[1], [])
        while calls and calls[-1].stack_pointer == self.register("sp"):
            call = calls.pop()
            result = self.register(mpiwhy_registers.RESULT) % 2**32
            outputs = [*map(self.word, call.outputs), 0, 0][:2]
            frames = self.MAX_FRAMES if call.wants_stack or result else 0
            self.write("leave", result, *outputs, *itertools.islice(self.stack(), frames))

    @staticmethod
    def stack() -> Iterator[int]:
        frame: Optional[gdb.Frame] = gdb.newest_frame()
        with contextlib.suppress(gdb.error):
            while frame is not None:
                if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                    yield int(frame.pc())
                frame = frame.older()


# It outlives a second `source` of mpiwhy.py.
watch = Watch()
