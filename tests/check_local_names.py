"""Finds a local name of one source file that another file of its folder also uses.

The files of a folder are compiled as one. There, a local function or constant would silently take
the place of a header's one with the same name.
"""
import re
import sys
from pathlib import Path

LOCAL_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
DEFINITION = re.compile(
    r"^(?!template|using|struct|class|enum)\w[^(={;\n]*?[ *&](\w+)(?:\(| =|\{)", re.M)
NO_CODE = re.compile(r'//.*|"(?:\\.|[^"\\\n])*"')

source = Path(sys.argv[1])
public = {name for path in source.rglob("*.h") for name in DEFINITION.findall(path.read_text())}
clashes = []
for path in sorted(source.rglob("*.cpp")):
    local = {name for part in LOCAL_PART.findall(path.read_text())
             for name in DEFINITION.findall(part)}
    for other in sorted(path.parent.glob("*.cpp")):
        used = set(re.findall(r"(?<![\w.>:])\w+", NO_CODE.sub("", other.read_text())))
        clashes += [f"{path}: rename {name}, which hides a header's {name} from {other.name}"
                    for name in sorted(local & public & used) if other > path]
sys.exit("\n".join(clashes) or None)
