"""Decides whether mpiwhy's text means the value that read_in_gdb.py found."""
import re
from fractions import Fraction

# By the bits of the significand: the exponent of the smallest subnormal number.
MIN_EXPONENTS = {24: -149, 53: -1074, 64: -16445, 113: -16494}


def parse_float(text, bits):
    """The sign, and the nearest number of that width. Python's float is too narrow for some."""
    text = text.strip().lower()
    if "nan" in text:
        return "nan"
    is_negative, digits = text.startswith("-"), text.lstrip("+-")
    if digits.startswith("inf"):
        return is_negative, "inf"
    number = Fraction(digits)
    exponent = number.numerator.bit_length() - number.denominator.bit_length()
    if number >= Fraction(2) ** exponent:
        exponent += 1
    unit = Fraction(2) ** max(exponent - bits, MIN_EXPONENTS[bits])
    return is_negative, round(number / unit) * unit


def parse_complex(text, bits, language):
    pattern = r"\((.+),()(.+)\)" if language == "fortran" else r"(\S+) ([-+]) (\S+)i"
    real, sign, imaginary = matched(pattern, text).groups()
    return parse_float(real, bits), parse_float(sign.strip("+") + imaginary, bits)


def matched(pattern, text):
    match = re.fullmatch(pattern, text)
    if not match:
        raise ValueError(text)
    return match


def agrees(text, truth, language):
    kind, value = truth["kind"], truth["value"]
    try:
        if kind == "integer":
            return int(matched(r"(-?\d+)( '.+')?", text)[1]) == value
        if kind == "pointer":
            return int(matched(r"(0x[0-9a-f]+)( <.+>)?", text)[1], 16) == value
        if kind == "float":
            return parse_float(text, truth["bits"]) == parse_float(value, truth["bits"])
        if kind == "complex":
            return (parse_complex(text, truth["bits"], language)
                    == parse_complex(value, truth["bits"], language))
    except ValueError:
        return False
    if kind == "bool":
        return text == ((".FALSE.", ".TRUE.") if language == "fortran"
                        else ("false", "true"))[value]
    if kind == "null":
        # DWARF describes a scalar pointer and a scalar allocatable alike.
        return text in ("<not associated>", "<not allocated>")
    return kind == "text" and text == value


def describe(truth):
    if truth["kind"] == "unknown":
        return f"nothing ({truth['value']})"
    if truth["kind"] == "null":
        return "<not associated>"
    return hex(truth["value"]) if truth["kind"] == "pointer" else str(truth["value"])
