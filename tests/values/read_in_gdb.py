"""Runs inside GDB: lists the sample's variables in a core, as leaf expressions with their values.

write_truth() writes {expression: {"kind": ..., "value": ...}}. The kind "unknown" has GDB's reason
as its value. meanings.py compares the other kinds with mpiwhy's text.
"""
import json
import re
from pathlib import Path

import gdb

MAX_POINTER_LEVELS = 2
MAX_VECTOR_SIZE = 1000
RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
# Compilers name their own variables __range1, _label or ubound.0.
USERS_NAME = re.compile(r"[A-Za-z]\w*(::\w+)*")


def plain(type_):
    return type_.strip_typedefs().unqualified()


def significand_bits(type_):
    is_x87 = "x86" in gdb.selected_inferior().architecture().name()
    return {4: 24, 8: 53, 16: 64 if is_x87 else 113}[type_.sizeof]


def scalar(value):
    type_ = plain(value.type)
    if value.is_optimized_out:
        raise gdb.error("optimized out")
    absence = re.search("<(synthetic pointer|unavailable)>", value.format_string())
    if absence:
        raise gdb.error(absence[1])
    if type_.code == gdb.TYPE_CODE_FLT:
        return {"kind": "float", "value": str(value), "bits": significand_bits(type_)}
    if type_.code == gdb.TYPE_CODE_COMPLEX:
        return {"kind": "complex", "value": str(value), "bits": significand_bits(type_.target())}
    if type_.code == gdb.TYPE_CODE_BOOL:
        return {"kind": "bool", "value": bool(int(value))}
    if type_.code == gdb.TYPE_CODE_ENUM:
        names = {each.enumval: each.name.split("::")[-1] for each in type_.fields()}
        return {"kind": "text", "value": names.get(int(value), str(int(value)))}
    if type_.code == gdb.TYPE_CODE_PTR:
        return {"kind": "pointer", "value": int(value)}
    if type_.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR):
        return {"kind": "integer", "value": int(value)}
    raise TypeError(f"no rule for {type_}")


def some_indices(low, high):
    """The second and the last: the first would be right with any stride."""
    return sorted({min(low + 1, high), high}) if low <= high else []


class Expander:
    def __init__(self):
        self.leaves = {}

    def add(self, expression, kind, value):
        self.leaves[expression] = {"kind": kind, "value": value}

    def visit(self, expression, read, *context):
        try:
            self.expand(expression, read(), *context)
        except gdb.error as error:
            self.leaves.setdefault(expression, {"kind": "unknown", "value": str(error)})


class CExpander(Expander):
    def variable(self, name, read, _):
        self.visit(name, read, 0)

    def expand(self, expression, value, levels):
        if plain(value.type).code in REFERENCES:
            value = value.referenced_value()
        type_ = plain(value.type)
        if type_.code in RECORDS:
            self.record(expression, value, levels)
        elif type_.code == gdb.TYPE_CODE_ARRAY:
            self.array(expression, value, levels)
        elif type_.code == gdb.TYPE_CODE_PTR:
            self.pointer(expression, value, levels)
        else:
            self.leaves[expression] = scalar(value)

    def array(self, expression, value, levels):
        type_ = plain(value.type)
        low, high = type_.range()
        if plain(type_.target()).name == "char":
            text = "".join(chr(int(value[index])) for index in range(high + 1))
            self.add(expression, "text", '"' + text.split("\0")[0] + '"')
        else:
            self.elements(expression, value, some_indices(low, high), levels)

    def elements(self, expression, value, indices, levels):
        for index in indices:
            self.visit(f"{operand(expression)}[{index}]", lambda: value[index], levels)

    def pointer(self, expression, value, levels):
        target = plain(plain(value.type).target())
        try:
            self.leaves[expression] = scalar(value)
        except gdb.error as error:
            # An implicit pointer has no address, but does have a target.
            self.add(expression, "unknown", str(error))
        else:
            if int(value) == 0:
                return
        if target.name == "char":
            self.add(expression, "text", f'"{value.string()}"')
        elif target.code not in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC):
            self.follow(expression, value, levels)

    def follow(self, expression, pointer, levels):
        if levels < MAX_POINTER_LEVELS:
            self.visit(f"*{expression}", pointer.dereference, levels + 1)

    def record(self, expression, value, levels):
        name = plain(value.type).tag or ""
        prefix = f"{operand(expression[1:])}->" if expression[0] == "*" else f"{expression}."
        if name.startswith("std::__cxx11::basic_string<"):
            text = value["_M_dataplus"]["_M_p"].string(length=int(value["_M_string_length"]))
            self.add(expression, "text", f'"{text}"')
        elif name.startswith("std::vector<"):
            start = value["_M_impl"]["_M_start"]
            size = int(value["_M_impl"]["_M_finish"]) - int(start)
            size //= plain(start.type).target().sizeof
            self.add(f"{prefix}size()", "integer", size)
            if size <= MAX_VECTOR_SIZE:
                self.elements(expression, start, some_indices(0, size - 1), levels)
        elif name.startswith("std::unique_ptr<"):
            self.follow(expression, held_pointer(value), levels)
        elif name.startswith("std::shared_ptr<"):
            self.follow(expression, value["_M_ptr"], levels)
        elif not is_closure(value.type):
            for member, read in members(value):
                self.visit(prefix + member, read, levels)


def is_closure(type_):
    """The samples have no other class without a name."""
    return plain(type_).tag is None and gdb.selected_frame().language() == "c++"


def operand(expression):
    return f"({expression})" if expression[0] == "*" else expression


def members(value):
    """Names and readers, with those of base classes and anonymous members."""
    for field in plain(value.type).fields():
        if field.is_base_class or not field.name:
            yield from members(value[field])
        elif USERS_NAME.fullmatch(field.name) and hasattr(field, "bitpos"):
            yield field.name, lambda field=field: value[field]


def held_pointer(value):
    """The one pointer inside a unique_ptr's nest of tuples, or None in a branch without it."""
    type_ = plain(value.type)
    if type_.code == gdb.TYPE_CODE_PTR:
        return value
    found = (held_pointer(value[field]) for field in type_.fields())
    return next((each for each in found if each is not None), None)


class FortranExpander(Expander):
    """Goes through GDB's parser, since its Python values know nothing of strides."""

    def variable(self, name, _, qualified_name):
        self.part(name, qualified_name)

    def part(self, expression, for_gdb):
        self.visit(expression, lambda: gdb.parse_and_eval(for_gdb), for_gdb)

    def expand(self, expression, value, for_gdb):
        if plain(value.type).code in REFERENCES:
            value = value.referenced_value()
        if plain(value.type).code == gdb.TYPE_CODE_PTR:
            if int(value) == 0:
                self.add(expression, "null", None)
                return
            value = value.dereference()
        type_ = plain(value.type)
        # GDB takes a dummy of assumed length for an array.
        if type_.code == gdb.TYPE_CODE_STRING or re.fullmatch(r"character \(\d+\)", str(type_)):
            text = value.format_string(repeat_threshold=0)
            if not text.startswith("'") or text == "''":
                raise gdb.error(f"no length or no contents: {text}")
            self.add(expression, "text", text)
        elif type_.code == gdb.TYPE_CODE_ARRAY:
            self.array(expression, value, for_gdb)
        elif type_.code in RECORDS:
            for field in type_.fields():
                self.part(f"{expression}%{field.name}", f"{for_gdb}%{field.name}")
        else:
            self.leaves[expression] = scalar(value)

    def array(self, expression, value, for_gdb):
        def ask(inquiry):
            answer = scalar(gdb.parse_and_eval(inquiry.format(for_gdb)))
            self.leaves[inquiry.format(expression)] = answer
            return answer["value"]

        if "allocatable" in str(value.type):
            ask("allocated({})")
        text = value.format_string(max_elements=1)
        if text in ("<not allocated>", "<not associated>"):
            self.add(expression, "text", text)
            return
        # First, because it fails where the bounds are lost, and lbound and ubound make some up.
        ask("size({})")
        rank = int(gdb.parse_and_eval(f"rank({for_gdb})"))
        bounds = [(ask(f"lbound({{}},{dimension})"), ask(f"ubound({{}},{dimension})"))
                  for dimension in range(1, rank + 1)]
        first, last = zip(*bounds)
        second = (min(first[0] + 1, last[0]), *first[1:])
        for indices in (second, last):
            subscript = f"({','.join(map(str, indices))})"
            self.part(expression + subscript, for_gdb + subscript)
            if rank == 1 and self.leaves.get(expression + subscript, {}).get("kind") == "unknown":
                self.element_from_whole(expression + subscript, value, indices[0] - first[0])

    def element_from_whole(self, expression, array, position):
        """GDB 13 cannot index an array with a negative stride, but prints it rightly."""
        element_type = plain(plain(array.type).target())
        texts = array.format_string(repeat_threshold=0).strip("()").split(", ")
        if element_type.code == gdb.TYPE_CODE_FLT and not any("<" in each for each in texts):
            self.leaves[expression] = {"kind": "float", "value": texts[position],
                                       "bits": significand_bits(element_type)}


def is_variable(symbol):
    return ((symbol.is_variable or symbol.is_argument or symbol.is_constant)
            and symbol.addr_class not in (gdb.SYMBOL_LOC_COMMON_BLOCK, gdb.SYMBOL_LOC_LABEL)
            and not is_enumerator(symbol))


def is_enumerator(symbol):
    type_ = plain(symbol.type)
    return (symbol.is_constant and type_.code == gdb.TYPE_CODE_ENUM
            and any(field.name == symbol.name for field in type_.fields()))


def is_in(symbol, sources):
    return symbol is not None and Path(symbol.symtab.filename).parent == sources[0].parent


def frames_of_sample(sources):
    frame = gdb.newest_frame()
    while frame:
        # gfortran writes a C main of its own, which takes the source file's name.
        if is_in(frame.function(), sources) and frame.name() != "main":
            yield frame
        frame = frame.older()


def variables_of_frame(frame):
    """Names and readers, from the innermost block out, then the members of *this."""
    block = frame.block()
    this = None
    while True:
        for symbol in filter(is_variable, block):
            if symbol.name == "this":
                this = symbol
            # To the user, a lambda has no `this` of its own.
            if symbol.name != "this" or "operator()" not in frame.name():
                yield symbol.name, lambda symbol=symbol: symbol.value(frame)
        if block.function:
            break
        block = block.superblock
    if this:
        for name, _ in members(gdb.Value(0).cast(this.type).dereference()):
            yield name, lambda name=name: this.value(frame).dereference()[name]


def globals_of_sample(sources):
    for source in sources:
        table = gdb.decode_line(f"{source.name}:1")[1][0].symtab
        for block in (table.static_block(), table.global_block()):
            yield from (each for each in block if is_variable(each) and is_in(each, sources))


def write_truth(language, sources, output):
    sources = [Path(each) for each in sources]
    expander = FortranExpander() if language == "fortran" else CExpander()
    seen = set()

    def add(name, read, qualified_name):
        if USERS_NAME.fullmatch(name) and name not in seen:
            seen.add(name)
            expander.variable(name, read, qualified_name)

    frames = list(frames_of_sample(sources))
    for frame in frames:
        frame.select()
        for name, read in variables_of_frame(frame):
            add(name, read, name)
    frames[0].select()
    for symbol in globals_of_sample(sources):
        name = re.sub(r"\(anonymous namespace\)::|\[abi:\w+\]", "", symbol.name)
        add(name.split("::")[-1] if language == "fortran" else name,
            lambda: symbol.value(frames[0]), symbol.name)
    Path(output).write_text(json.dumps(expander.leaves, indent=1))
