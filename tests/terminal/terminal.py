"""Runs a program on a pseudo-terminal, types at it, and reads what a user would see."""
import os
import pty
import re
import select
import signal
import termios
import time

SECONDS_TO_ANSWER = 60
# Tall enough that GDB's pager never asks, and wide enough that no line is wrapped.
ROWS_AND_COLUMNS = (500, 200)
# LLDB 21 draws its status line between a save and a restore of the cursor.
UNSEEN = re.compile(r"\x1b7.*?(\x1b8|\Z)|\x1b\[[0-9;?]*[A-Za-z]|[\r\a]", re.DOTALL)


class Terminal:
    def __init__(self, command, environment):
        self.pid, self._descriptor = pty.fork()
        if self.pid == 0:
            try:
                termios.tcsetwinsize(0, ROWS_AND_COLUMNS)
                # A shell starts a background job with SIGINT ignored, and that is inherited.
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                os.execvpe(command[0], command, dict(environment, TERM="xterm"))
            except OSError as error:
                os.write(2, f"{command[0]}: {error}\n".encode())
            finally:
                os._exit(127)
        self._received = b""
        self._consumed = 0

    def screen(self):
        """All that has been shown, without colours and cursor movements."""
        return UNSEEN.sub("", self._received.decode(errors="replace"))

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def wait_for(self, pattern):
        """Returns the text from the end of the previous match to the end of this one."""
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        while True:
            unread = self.screen()[self._consumed:]
            if match := re.search(pattern, unread):
                self._consumed += match.end()
                return unread[:match.end()]
            if not self._receive(deadline):
                raise AssertionError(f"{pattern!r} never appeared in:\n{self.screen()}")

    def wait_for_exit(self):
        """Returns the exit status, or minus the signal's number."""
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        while time.monotonic() < deadline:
            if not self._receive(time.monotonic() + 0.05):
                time.sleep(0.01)
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid != 0:
                self.pid = None
                return os.waitstatus_to_exitcode(status)
        raise AssertionError(f"the program did not exit:\n{self.screen()}")

    def close(self):
        if self.pid is not None:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self.pid = None
        os.close(self._descriptor)

    def _receive(self, deadline):
        """Returns False at the deadline, or once the program has closed the terminal."""
        seconds = deadline - time.monotonic()
        if seconds <= 0 or not select.select([self._descriptor], [], [], seconds)[0]:
            return False
        try:
            received = os.read(self._descriptor, 65536)
        except OSError:
            return False
        self._received += received
        return bool(received)
