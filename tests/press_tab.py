"""press_tab.py TYPED ADDED DEBUGGER...: checks tab completion on a real terminal."""

import os
import pty
import re
import select
import signal
import sys
import termios
import time

typed, added, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    os.execvpe(command[0], command, dict(os.environ, TERM="xterm"))
termios.tcsetwinsize(terminal, (24, 200))


def wait_for(pattern):
    screen = ""
    deadline = time.monotonic() + 60
    while not re.search(pattern, re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", screen)):
        if not select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0]:
            sys.exit("%r never appeared in %r" % (pattern, screen))
        screen += os.read(terminal, 4096).decode(errors="replace")


try:
    wait_for(r"db\) ($|\x1b)")  # LLDB 21 goes on to draw a status line.
    os.write(terminal, typed.encode() + b"\t")
    wait_for(added)
finally:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
