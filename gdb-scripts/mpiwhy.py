"""The mpiwhy commands for GDB: `source` this file.

It only passes messages between GDB and `mpiwhy serve`; docs/development.md describes them.
"""

import contextlib
import os
import socket
import subprocess
import sys
from typing import List, Optional, Tuple

import gdb

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))
try:
    import mpiwhy_debuggee
    import mpiwhy_ranks
    import mpiwhy_watch
finally:
    sys.path.pop(0)

# This file lies in PREFIX/share/mpiwhy/gdb.
MPIWHY_ENGINE = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../../bin/mpiwhy"))
MPIWHY_FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGSYS")


class MpiwhyEngine:
    """One run of the engine. Leaving the `with` block ends it, also on Ctrl-C."""

    def __init__(self) -> None:
        self.commands: List[Tuple[str, str]] = []
        self.output = ""
        self.errors = ""

    def __enter__(self) -> "MpiwhyEngine":
        # A rank's debugger inherits the rank's preloads, which the engine must not load.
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
        debuggee = mpiwhy_debuggee.Debuggee()
        if verb == "read":
            self.send("data", debuggee.read(*map(int, payload.split())))
        elif verb == "describe":
            try:
                for message in debuggee.describe():
                    self.send_text(*message)
                self.send_text("watched", "\n".join(mpiwhy_watch.watch.lines))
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
        elif verb in mpiwhy_ranks.MOVES:
            try:
                self.send_text("done", mpiwhy_ranks.MOVES[verb](payload))
            except gdb.error as error:
                self.send_text("error", str(error))
        elif verb == "watch":
            mpiwhy_watch.watch.start(payload)
            self.send("done")
        elif verb == "keep":
            mpiwhy_watch.watch.lines.append(payload)
        elif verb == "unwatch":
            mpiwhy_watch.watch.stop()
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
        # A prefix command completes to its subcommands.
        if name == "rank":
            super().__init__("mpiwhy rank", gdb.COMMAND_STACK)
        elif name:
            completer = gdb.COMPLETE_EXPRESSION if name in ("alloc", "print") else gdb.COMPLETE_NONE
            super().__init__("mpiwhy " + name, gdb.COMMAND_STACK, completer)
        else:
            super().__init__("mpiwhy", gdb.COMMAND_STACK, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        mpiwhy_run(self.words + gdb.string_to_argv(argument))

    def complete(self, text: str, word: Optional[str]) -> List[str]:
        """GDB asks this only for `mpiwhy rank`. It first asks without a word, to find that."""
        if word is None:
            return []
        with MpiwhyEngine() as engine:
            engine.converse([("ranks", "")])
        return [each for each in engine.output.split() if each.startswith(word)]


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
            mpiwhy_run(["verdict", "--only"])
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
