"""What GDB holds: threads, memory, expressions and calls."""

import contextlib
import re
import struct
from typing import Dict, Iterator, List, Optional, Tuple

import gdb
import mpiwhy_registers


class Debuggee:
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
        else:
            messages = [("core", core)]
            messages += [("file", each.filename) for each in gdb.objfiles() if each.filename]
        messages += self.selected_frame()
        return [("debugger", "gdb")] + messages + (self.others_held() if core is None else [])

    def others_held(self) -> List[Tuple[str, str]]:
        """The other processes that GDB has stopped, each with its threads."""
        messages = []
        for other in gdb.inferiors():
            if other != gdb.selected_inferior() and other.threads():
                with self.selection_kept():
                    other.threads()[0].switch()
                    threads = self.threads() if self.core_path() is None else []
                messages += [("held", str(other.pid))] + threads if threads else []
        return messages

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
            self.check_registers_can_be_restored()
            for name, value in self.SETTINGS_FOR_CALLS:
                undo.enter_context(self.setting(name, value))
            undo.callback(inferior.write_memory, scratch, saved)
            inferior.write_memory(scratch, bytes(len(saved)))
            cast = "((int (*)(long, long, long)) %d)" % function
            result = int(gdb.parse_and_eval("%s(%s)" % (cast, ", ".join(map(str, arguments)))))
            words = self.SCRATCH.unpack(bytes(inferior.read_memory(scratch, len(saved))))
        return " ".join(map(str, (result, *words)))

    @staticmethod
    def check_registers_can_be_restored() -> None:
        """Some GDBs find out that they cannot only after a call has changed them."""
        if mpiwhy_registers.HARMLESS is None:
            return
        try:
            for _ in range(2):
                gdb.parse_and_eval("$%s ^= 1" % mpiwhy_registers.HARMLESS)
        except gdb.error as error:
            raise gdb.error("this GDB cannot restore this processor's registers after a call (%s), "
                            "so none was made; use LLDB" % str(error).rstrip(".")) from None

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
                    words = ["%s=%d" % each for each in fields.items()] + [self.floats()]
                    messages.append(("thread", " ".join(words)))
        return messages

    def registers(self) -> Dict[str, int]:
        values = {}
        for name in mpiwhy_registers.GENERAL:
            with contextlib.suppress(gdb.error, ValueError):
                values[name] = self.unsigned(gdb.newest_frame().read_register(name))
        return values

    def floats(self) -> str:
        try:
            vectors = [gdb.newest_frame().read_register(each) for each in mpiwhy_registers.VECTORS]
            for field in mpiwhy_registers.LOW_WORD_FIELDS:
                vectors = [each[field] for each in vectors]
            return "floats=" + ",".join(str(self.unsigned(each[0])) for each in vectors)
        except (gdb.error, ValueError):
            return ""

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
            stack_pointer = self.unsigned(frame.read_register("sp"))
            fields = (gdb.selected_thread().ptid[1], self.level_of(frame), int(frame.pc()))
            return [("frame", "%d %d %d %d %d" % (*fields, stack_pointer, inlined))]
        except (gdb.error, ValueError):
            return []
