"""The most that a profile's file may hold. docs/reference.md lists these."""

from ..base.errors import InputError
from ..base.text import code

MIB = 2**20
BYTES = 1024 * MIB
# JSON is held in memory whole, at several times its size.
JSON_BYTES = 256 * MIB
LINES = 20_000_000
# py-spy stops at 4,096 Python frames, to which it adds C++ ones, and names reach 2,300 characters.
DEPTH = 32_768
LINE_BYTES = 32 * MIB


def exceeded(source: str, what: str) -> InputError:
    return InputError(
        f"{code(source)} {what}, which is the limit. If it is a profile, record for less time or "
        "cut it down."
    )


def too_deep(source: str, where: str) -> InputError:
    return exceeded(source, f"has a stack ({where}) more than {DEPTH:,} frames deep")
