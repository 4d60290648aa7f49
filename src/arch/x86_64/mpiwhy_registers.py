"""GDB's names for the registers of x86-64. The host's file is installed with the GDB scripts."""

from typing import Optional

GENERAL = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip fs_base".split()
ARGUMENTS = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
RESULT = "rax"
LINK: Optional[str] = None  # without one, a call pushes its return address
VECTORS = ["xmm%d" % each for each in range(16)]
LOW_WORD_FIELDS = ("v2_int64",)  # lead from a vector to the list of its words
# Some GDBs cannot write the vector registers of a processor with AMX. No program depends on this
# x87 register, which shows whether they can.
HARMLESS: Optional[str] = "fooff"
