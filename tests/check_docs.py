"""check_docs.py SOURCE BUILD: the manual's examples are what the product prints.

An example is an indented block that starts with "$ COMMAND", which is run among the samples. Its
lines must come in the output in their order. Numbers, folders, the host and line breaks may differ.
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


def plain(text):
    text = re.sub(rf"o[nf] ({re.escape(socket.gethostname())}|node07)\b", "on HOST", text)
    text = re.sub(r"(?<![\w.])[.]{0,2}/[\w./+-]*/", "", text)
    text = re.sub(r"0x[0-9a-f]+|\d+(\.\d+)*( [KMGT]iB)?", "N", text)
    return " ".join(text.split())


def output_of(command):
    with tempfile.TemporaryDirectory() as folder:
        for sample in (*(build / "samples").iterdir(), source / "samples/python"):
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
        for line in (plain(each) for each in shown.splitlines() if each.strip() != "..."):
            if line not in rest:
                yield f"{command}\ndoes not print\n{line}\nbut\n{output}"
                break
            rest = rest[rest.index(line) + len(line):]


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
