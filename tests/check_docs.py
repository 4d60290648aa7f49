"""check_docs.py SOURCE BUILD: the manual's examples are what the product prints.

An example is an indented block that starts with "$ COMMAND", which is run among the samples. Its
lines must come in the output in their order. Only line breaks and what VARYING lists may differ.
Links between the pages must lead somewhere.
"""

import os
import pathlib
import re
import socket
import subprocess
import sys
import tempfile

source, build = (pathlib.Path(each).resolve() for each in sys.argv[1:])
pages = [source / "README.md", source / "samples/README.md", *sorted(source.glob("docs/*.md"))]
environment = dict(
    os.environ, PATH=f"{build}/bin:{os.environ['PATH']}", OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1", OMPI_MCA_rmaps_base_oversubscribe="1")


# What differs between two runs of one command, and what stands in its place.
VARYING = [
    (rf"\b(on|of) ({re.escape(socket.gethostname())}|node07)\b", r"\1 HOST"),
    (r"(?<![\w.])[.]{0,2}/[\w./+-]*/", ""),  # a folder
    (r"\b(pid|thread) \d+", r"\1 ID"),
    (r"0x[0-9a-f]{8,}", "ADDRESS"),
    (r"[\d.]+ [KMG]iB in use", "SIZE in use"),
    (r"\d+ free inodes", "COUNT free inodes"),
    (r"over [\d.]+ s\b", "over TIME"),
]


def plain(text):
    """One line with a space at each end, so that a match cannot end in the middle of a number."""
    text = " ".join(text.split())
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text)
    return f" {text} "


def output_of(command):
    with tempfile.TemporaryDirectory() as folder:
        for sample in (*(build / "samples").iterdir(), *source.glob("samples/languages/*.py")):
            os.symlink(sample, f"{folder}/{sample.name}")
        return subprocess.run(
            ["timeout", "100", "bash", "-c", command], cwd=folder, env=environment, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def wrong_examples(text):
    for command, shown in re.findall(r"^    \$ ((?:.*\\\n)*.*)\n((?:    .*\n|\n)*)", text, re.M):
        if "unshare" in command and "CI" not in os.environ and output_of("unshare -rm true"):
            continue
        output = output_of(command)
        rest = plain(output)
        lines = [each for each in shown.splitlines() if each.strip() not in ("", "...")]
        for line in map(plain, lines):
            if line not in rest:
                yield f"{command}\ndoes not print\n{line}\nbut\n{output}"
                break
            rest = rest[rest.index(line) + len(line) - 1:]


def wrong_links(page, text):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{path} does not exist"
        elif anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            if anchor not in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-")
                              for each in headings]:
                yield f"{path} has no heading {anchor}"


faults = [f"{page.name}: {fault}" for page in pages for text in [page.read_text()]
          for fault in (*wrong_links(page, text), *wrong_examples(text))]
sys.exit("\n\n".join(faults) or None)
