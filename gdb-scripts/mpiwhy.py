"""The mpiwhy commands for GDB: `source` this file.

It only passes messages between GDB and `mpiwhy serve`; docs/protocol.md describes them.
"""

import contextlib
import functools
import itertools
import os
import re
import socket
import struct
import subprocess
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

import gdb

# This file lies in PREFIX/share/mpiwhy/gdb.
MPIWHY_ENGINE = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../../bin/mpiwhy"))
MPIWHY_REGISTERS = (
    "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip fs_base".split()
)
MPIWHY_FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGSYS")


class MpiwhyDebuggee:
    """Answers the engine's questions about what GDB holds."""

    PAGE_SIZE = 4096
    SCRATCH = struct.Struct("<QQ")
    SETTINGS_FOR_CALLS = (("language", "c"), ("scheduler-locking", "on"), ("unwindonsignal", "on"))

    def describe(self) -> List[Tuple[str, str]]:
        inferior = gdb.selected_inferior()
        if not inferior.threads():
            return []
        core = self.core_path()
        if core is None:
            messages = [("pid", str(inferior.pid))] + self.threads()
            messages.append(("watched", "\n".join(mpiwhy_watch.lines)))
        else:
            messages = [("core", core)]
            messages += [("file", each.filename) for each in gdb.objfiles() if each.filename]
        return messages + self.selected_frame()

    def read(self, address: int, size: int) -> bytes:
        """As much as can be read from the start of the range."""
        try:
            return bytes(gdb.selected_inferior().read_memory(address, size))
        except gdb.error:
            half = size // 2 // self.PAGE_SIZE * self.PAGE_SIZE
            if half == 0:
                return b""
            first = self.read(address, half)
            return first + self.read(address + half, size - half) if len(first) == half else first

    def evaluate(self, expression: str) -> int:
        with self.setting("may-call-functions", "off"):
            value = gdb.parse_and_eval(expression)
            is_scalar = value.type.strip_typedefs().code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT)
            if not is_scalar and value.address is not None:
                value = value.address
            return self.unsigned(value)

    @staticmethod
    def unsigned(value: gdb.Value) -> int:
        return int(value) % 2**64

    def call(self, tid: int, function: int, scratch: int, *arguments: int) -> str:
        """Calls a function on that thread alone. The engine ends a call that takes too long."""
        inferior = gdb.selected_inferior()
        saved = bytes(inferior.read_memory(scratch, self.SCRATCH.size))
        with contextlib.ExitStack() as undo:
            undo.enter_context(self.selection_kept())
            next(each for each in inferior.threads() if each.ptid[1] == tid).switch()
            for name, value in self.SETTINGS_FOR_CALLS:
                undo.enter_context(self.setting(name, value))
            undo.callback(inferior.write_memory, scratch, saved)
            inferior.write_memory(scratch, bytes(len(saved)))
            cast = "((int (*)(long, long, long)) %d)" % function
            result = int(gdb.parse_and_eval("%s(%d, %d, %d)" % (cast, *arguments)))
            words = self.SCRATCH.unpack(bytes(inferior.read_memory(scratch, len(saved))))
            return "%d %d %d" % (result, *words)

    @staticmethod
    @contextlib.contextmanager
    def setting(name: str, value: str) -> Iterator[None]:
        before = gdb.parameter(name)
        if isinstance(before, bool):
            before = "on" if before else "off"
        gdb.execute("set %s %s" % (name, value), to_string=True)
        try:
            yield
        finally:
            gdb.execute("set %s %s" % (name, before), to_string=True)

    @contextlib.contextmanager
    def selection_kept(self) -> Iterator[None]:
        thread = gdb.selected_thread()
        level = self.level_of(gdb.selected_frame())
        try:
            yield
        finally:
            thread.switch()
            frame: Optional[gdb.Frame] = gdb.newest_frame()
            for _ in range(level):
                frame = frame.older() if frame else None
            if frame:
                frame.select()

    @staticmethod
    def core_path() -> Optional[str]:
        # Python has no other way to this path before GDB 17.
        targets = gdb.execute("info target", to_string=True) or ""
        found = re.search(r"Local core dump file:\n\s*`(.*)',\s+file type", targets)
        return found.group(1) if found else None

    def threads(self) -> List[Tuple[str, str]]:
        """The stopped threads, the selected one first. The selection is left as it was."""
        selected = gdb.selected_thread()
        if not selected.is_stopped():
            return []
        others = [each for each in gdb.selected_inferior().threads() if each != selected]
        messages = []
        with self.selection_kept():
            for thread in [selected] + sorted(others, key=lambda each: int(each.num)):
                if thread.is_stopped():
                    thread.switch()
                    fields = dict(tid=thread.ptid[1], **self.registers(), **self.signal())
                    messages.append(("thread", " ".join("%s=%d" % each for each in fields.items())))
        return messages

    def registers(self) -> Dict[str, int]:
        values = {}
        for name in MPIWHY_REGISTERS:
            with contextlib.suppress(gdb.error, ValueError):
                values[name] = self.unsigned(gdb.newest_frame().read_register(name))
        return values

    def signal(self) -> Dict[str, int]:
        try:
            info = gdb.convenience_variable("_siginfo")
            if info is None:
                return {}
            detail = self.unsigned(info["_sifields"]["_sigfault"]["si_addr"])
            return dict(signal=int(info["si_signo"]), code=int(info["si_code"]), detail=detail)
        except gdb.error:
            return {}

    @staticmethod
    def newer_frames(frame: gdb.Frame) -> Iterator[gdb.Frame]:
        newer = frame.newer()
        while newer is not None:
            yield newer
            newer = newer.newer()

    def level_of(self, frame: gdb.Frame) -> int:
        return sum(1 for _ in self.newer_frames(frame))

    def selected_frame(self) -> List[Tuple[str, str]]:
        try:
            frame = gdb.selected_frame()
            inlined = 0
            for newer in self.newer_frames(frame):
                if newer.type() != gdb.INLINE_FRAME:
                    break
                inlined += 1
            stack_pointer = self.unsigned(frame.read_register("rsp"))
            fields = (gdb.selected_thread().ptid[1], self.level_of(frame), int(frame.pc()))
            return [("frame", "%d %d %d %d %d" % (*fields, stack_pointer, inlined))]
        except (gdb.error, ValueError):
            return []


class MpiwhyBreakpoint(gdb.Breakpoint):
    """A hidden breakpoint that calls back, and never stops."""

    def __init__(self, address: int, on_hit: Callable[[], None]) -> None:
        self.on_hit = on_hit
        self.library = gdb.solib_name(address)
        super().__init__("*%d" % address, internal=True)

    def stop(self) -> bool:
        with contextlib.suppress(gdb.error):
            self.on_hit()
        return False


class MpiwhyCall(NamedTuple):
    back: int
    stack_pointer: int  # once it has returned
    outputs: List[int]
    wants_stack: bool


class MpiwhyWatch:
    """Writes down the calls of the functions that the engine names, as they begin and end."""

    ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
    MOST_FRAMES = 40

    def __init__(self) -> None:
        self.lines: List[str] = []
        self.wanted: Dict[str, Tuple[int, bool]] = {}
        self.entries: Dict[int, MpiwhyBreakpoint] = {}
        self.returns: Dict[int, MpiwhyBreakpoint] = {}
        self.under_way: Dict[int, List[MpiwhyCall]] = {}  # by tid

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
                    self.entries[address] = MpiwhyBreakpoint(address, hit)

    @staticmethod
    def register(name: str) -> int:
        return MpiwhyDebuggee.unsigned(gdb.newest_frame().read_register(name))

    @staticmethod
    def word(address: int) -> int:
        return int.from_bytes(MpiwhyDebuggee().read(address, 8), "little")

    def write(self, verb: str, *fields: object) -> None:
        self.lines.append(" ".join(map(str, (verb, *gdb.selected_thread().ptid[:2], *fields))))

    def enter(self, name: str) -> None:
        outputs, wants_stack = self.wanted[name]
        arguments = [self.register(each) for each in self.ARGUMENTS]
        stack_pointer = self.register("rsp")
        back = self.word(stack_pointer)
        call = MpiwhyCall(back, stack_pointer + 8, arguments[:outputs], wants_stack)
        self.write("enter", name, *arguments, call.back)
        self.under_way.setdefault(gdb.selected_thread().ptid[1], []).append(call)
        if call.back not in self.returns:
            self.returns[call.back] = MpiwhyBreakpoint(call.back, self.leave)

    def leave(self) -> None:
        # A function that has jumped to another one ends with it.
        calls = self.under_way.get(gdb.selected_thread().ptid[1], [])
        while calls and calls[-1].stack_pointer == self.register("rsp"):
            call = calls.pop()
            result = self.register("rax") % 2**32
            outputs = [*map(self.word, call.outputs), 0, 0][:2]
            frames = self.MOST_FRAMES if call.wants_stack or result else 0
            self.write("leave", result, *outputs, *itertools.islice(self.stack(), frames))

    @staticmethod
    def stack() -> Iterator[int]:
        frame: Optional[gdb.Frame] = gdb.newest_frame()
        with contextlib.suppress(gdb.error):
            while frame is not None:
                if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                    yield int(frame.pc())
                frame = frame.older()


# It outlives a second `source` of this file.
mpiwhy_watch: MpiwhyWatch = globals().get("mpiwhy_watch") or MpiwhyWatch()


class MpiwhyEngine:
    """One run of the engine. Leaving the `with` block ends it, also on Ctrl-C."""

    def __init__(self) -> None:
        self.commands: List[Tuple[str, str]] = []
        self.output = ""
        self.errors = ""

    def __enter__(self) -> "MpiwhyEngine":
        # A rank's debugger inherits the rank's preloads, which are no business of the engine's.
        environment = {k: v for k, v in os.environ.items() if k not in ("LD_PRELOAD", "LD_AUDIT")}
        self.socket, theirs = socket.socketpair()
        try:
            self.process = subprocess.Popen(
                [MPIWHY_ENGINE, "serve"],
                stdin=theirs.fileno(),
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            self.socket.close()
            raise gdb.GdbError("mpiwhy: cannot start %s: %s" % (MPIWHY_ENGINE, error.strerror))
        finally:
            theirs.close()
        self.pending = b""
        # GDB's handler for Ctrl-C restarts a read that has no timeout.
        self.socket.settimeout(0.05)
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
        self.socket.close()

    def send(self, verb: str, payload: bytes = b"") -> None:
        rest = memoryview(b"%s %d\n%s" % (verb.encode(), len(payload), payload))
        while rest:
            with contextlib.suppress(socket.timeout):
                rest = rest[self.socket.send(rest, socket.MSG_NOSIGNAL):]

    def send_text(self, verb: str, text: str) -> None:
        self.send(verb, os.fsencode(text))

    def receive_more(self) -> None:
        with contextlib.suppress(socket.timeout):
            block = self.socket.recv(1 << 20)
            if not block:
                raise ConnectionError()
            self.pending += block

    def receive(self) -> Tuple[str, str]:
        while b"\n" not in self.pending:
            self.receive_more()
        header, self.pending = self.pending.split(b"\n", 1)
        verb, length = header.decode().split()
        while len(self.pending) < int(length):
            self.receive_more()
        payload, self.pending = self.pending[: int(length)], self.pending[int(length):]
        return verb, payload.decode(errors="replace")

    def converse(self, opening: List[Tuple[str, str]]) -> bool:
        """Sends the opening, answers until the engine is done, and says whether it succeeded."""
        try:
            for verb, payload in opening:
                self.send_text(verb, payload)
            while True:
                verb, payload = self.receive()
                if verb == "exit":
                    return payload != "2"
                self.handle(verb, payload)
        except ConnectionError:
            raise gdb.GdbError("mpiwhy: the engine ended unexpectedly") from None

    def handle(self, verb: str, payload: str) -> None:
        debuggee = MpiwhyDebuggee()
        if verb == "read":
            self.send("data", debuggee.read(*map(int, payload.split())))
        elif verb == "describe":
            try:
                for message in debuggee.describe():
                    self.send_text(*message)
                self.send("done")
            except gdb.error as error:
                self.send_text("error", str(error))
        elif verb == "evaluate":
            try:
                self.send_text("value", str(debuggee.evaluate(payload)))
            except gdb.error as error:
                self.send_text("error", str(error))
        elif verb == "call":
            tid, _, *numbers = map(int, payload.split())
            try:
                self.send_text("value", debuggee.call(tid, *numbers))
            except gdb.error as error:
                self.send_text("error", str(error))
        elif verb == "watch":
            mpiwhy_watch.start(payload)
            self.send("done")
        elif verb == "keep":
            mpiwhy_watch.lines.append(payload)
        elif verb == "unwatch":
            mpiwhy_watch.stop()
        elif verb == "set":
            gdb.execute("set mpiwhy-" + payload, to_string=True)
        elif verb == "command":
            name, summary = payload.split(" ", 1)
            self.commands.append((name, summary))
        elif verb == "output":
            self.output += payload
        elif verb == "errors":
            self.errors += payload


def mpiwhy_run(words: List[str]) -> None:
    opening = [("word", word) for word in words]
    width = gdb.parameter("width")
    if width and os.isatty(1):
        # GDB wraps at the last column by itself.
        opening.append(("width", str(int(width) - 1)))
        if gdb.parameter("style enabled"):
            opening.append(("colour", ""))
    with MpiwhyEngine() as engine:
        succeeded = engine.converse(opening + [("run", "")])
    gdb.write(engine.output)
    if not succeeded:
        raise gdb.GdbError(engine.errors.strip())


class MpiwhyCommand(gdb.Command):
    """`mpiwhy` itself if the name is empty, otherwise one of its subcommands."""

    def __init__(self, name: str, documentation: str) -> None:
        self.__doc__ = documentation
        self.words = name.split()
        # Only `alloc` takes an expression, and a prefix command completes to its subcommands.
        if name:
            completer = gdb.COMPLETE_EXPRESSION if name == "alloc" else gdb.COMPLETE_NONE
            super().__init__("mpiwhy " + name, gdb.COMMAND_STACK, completer)
        else:
            super().__init__("mpiwhy", gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        mpiwhy_run(self.words + gdb.string_to_argv(argument))


class MpiwhyVerdict(gdb.Parameter):
    """The verdict is one line; `mpiwhy` gives the evidence and the fix."""

    set_doc = "Set whether mpiwhy prints its verdict at a fatal signal."
    show_doc = "Show whether mpiwhy prints its verdict at a fatal signal."

    def __init__(self) -> None:
        super().__init__("mpiwhy-verdict", gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.value = os.environ.get("MPIWHY_VERDICT") != "off"

    def get_set_string(self) -> str:
        return ""

    def get_show_string(self, svalue: str) -> str:
        return "mpiwhy's verdict at a fatal signal is %s." % svalue


def mpiwhy_on_stop(event: gdb.StopEvent) -> None:
    is_fatal = isinstance(event, gdb.SignalEvent) and event.stop_signal in MPIWHY_FATAL_SIGNALS
    if is_fatal and gdb.parameter("mpiwhy-verdict"):
        try:
            mpiwhy_run(["verdict"])
        except (gdb.GdbError, KeyboardInterrupt) as error:
            gdb.write("%s\n" % (str(error) or "mpiwhy: interrupted"), gdb.STDERR)


def mpiwhy_register() -> None:
    with MpiwhyEngine() as engine:
        engine.converse([("list", "")])
    MpiwhyCommand("", engine.output)
    for name, summary in engine.commands:
        MpiwhyCommand(name, summary + "\nFor the options: mpiwhy help")
    try:
        gdb.parameter("mpiwhy-verdict")
    except RuntimeError:  # This file has not been sourced before.
        MpiwhyVerdict()
        gdb.events.stop.connect(mpiwhy_on_stop)


mpiwhy_register()
