"""The size limits for a profile file. docs/reference.md lists them."""

from ..base.errors import InputError
from ..base.text import code

MIB = 2**20
BYTES = 1024 * MIB
# A JSON file is held in memory, and each object takes about 100 bytes more.
JSON_OBJECTS = 20_000_000
# Events that nest deeply give stacks that are far larger than their file.
FRAMES = 50_000_000
LINES = 20_000_000
# py-spy writes up to 4,096 Python frames plus C++ frames, with names of up to 2,300 characters.
DEPTH = 32_768
LINE_CHARACTERS = 32 * MIB


def exceeded(source: str, what: str) -> InputError:
    remedy = "If it is a profile, record for less time or trim the file."
    return InputError(f"{code(source)} is too large to read: it {what}. {remedy}")


def too_deep(source: str, where: str) -> InputError:
    return exceeded(source, f"has a stack ({where}) more than {DEPTH:,} frames deep")
