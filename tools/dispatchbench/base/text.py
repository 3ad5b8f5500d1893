"""Keeping users' text (frame names, refs, paths) inert wherever it is shown."""

import contextlib
import io
import re
import sys
from collections.abc import Sequence


def printable(text: str) -> str:
    """Spell out control characters, which would act on a terminal and break XML."""
    if text.isprintable():
        return text
    with contextlib.suppress(UnicodeError):
        # In an ASCII locale, each byte of an accented name has become a surrogate.
        text = text.encode(errors="surrogateescape").decode()
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def code(text: object) -> str:
    """A Markdown code span that holds any text. It reads well in a terminal too."""
    body = printable(str(text))
    fence = "`" * (max(map(len, re.findall("`+", body)), default=0) + 1)
    padding = " " if len(fence) > 1 or not body else ""
    return f"{fence}{padding}{body}{padding}{fence}"


def some(names: list[str], most: int = 3) -> str:
    """The first few names as code spans, and how many more there are."""
    shown = ", ".join(map(code, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def by_side(reasons: dict[str, str]) -> str:
    """One reason from those of "base" and "head", naming the side unless they agree."""
    if len(reasons) == 2 and reasons["base"] == reasons["head"]:
        return reasons["base"]
    return "; ".join(f"on {side}: {reason}" for side, reason in reasons.items())


def for_side(side: str, reason: str) -> str | None:
    """Undoes ``by_side``: that side's part of a reason, or None if it concerns the other alone."""
    named = re.fullmatch(
        r"(?s)(?:on base: (?P<base>.*?))?(?:(?:^|; )on head: (?P<head>.*))?", reason
    )
    return named[side] if named else reason


def shared_start(a: Sequence[str], b: Sequence[str]) -> Sequence[str]:
    """The letters or the words that both begin with."""
    unlike = (at for at, (ours, theirs) in enumerate(zip(a, b, strict=False)) if ours != theirs)
    return a[: next(unlike, len(b))]


def function_and_place(frame: str) -> tuple[str, str]:
    """The two parts of `function (file:line)`. Either may hold brackets. No place gives ""."""
    if frame.endswith(")"):
        depth, at = 0, len(frame)
        while (opening := frame.rfind("(", 0, at)) > 0:
            depth += frame.count(")", opening, at) - 1
            at = opening
            if depth <= 0:
                return (
                    (frame[: at - 1], frame[at + 1 : -1]) if frame[at - 1] == " " else (frame, "")
                )
    return frame, ""


def escape_unencodable_output() -> None:
    """Make stdout escape any character that its encoding lacks, instead of raising."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
