"""GDB's names for the registers of AArch64. The file for x86-64 says what each is for."""

from typing import Optional

GENERAL = ["x%d" % each for each in range(31)] + ["sp", "pc", "tpidr"]
ARGUMENTS = ("x0", "x1", "x2", "x3", "x4", "x5")
RESULT = "x0"
LINK: Optional[str] = "x30"
VECTORS = ["v%d" % each for each in range(32)]
LOW_WORD_FIELDS = ("d", "u")
HARMLESS: Optional[str] = None
