"""Taking the paths of the user's machine out of a comparison, before it is pasted in public."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypeVar

from ..comparison.model import Comparison
from ..profiles.frames import FrameChange, FunctionChange
from ..targets.provenance import Provenance

_PLACEHOLDER = "path/to/"
# The system's own folders say nothing about the user.
_PATH = re.compile(
    r"(?:(?<![\w.)\]/*~])|(?<=-[IL])|(?<=file://))(?!/(?:dev|usr|bin)/)"
    r"""~?/(?:[^\s/`'"():;,]+/)+[^\s/`'"():;,]*"""
)
_HOME = re.compile(r"/(home|Users)/[^/]*/?")
# What follows one of these is the same on every machine.
_ROOT = re.compile(
    r".*/(?:(?:site|dist)-packages|lib/python[\d.]+t?|overlays/[^/]+|tests/tmp\w+/tmp\w+)/"
)
_USERS_CODE = ("--stmt=", "--setup=", "--bench=")

Named = TypeVar("Named", FrameChange, FunctionChange)


def side_names(comparison: Comparison) -> tuple[str, str]:
    """Name an environment by its folder, and by the side too if the two folders share a name."""
    sides = {"base": comparison.base, "head": comparison.head}
    names = {role: _environment_name(side) or side.name for role, side in sides.items()}
    if names["base"] == names["head"] and comparison.base.name != comparison.head.name:
        return f"base/{names['base']}", f"head/{names['head']}"
    return names["base"], names["head"]


def _environment_name(side: Provenance) -> str | None:
    if side.kind != "environment" or "/" not in side.name:
        return None
    return PurePosixPath(re.sub(r"/bin/python[\d.]*t?$", "", side.name)).name or "environment"


def without_paths(comparison: Comparison) -> Comparison:
    names, scrub = side_names(comparison), _scrubber(comparison)

    def renamed(frames: Iterable[Named] | None) -> tuple[Named, ...] | None:
        return None if frames is None else tuple(replace(f, name=scrub(f.name)) for f in frames)

    def side(old: Provenance, name: str) -> Provenance:
        types = old.types and tuple(replace(each, error=scrub(each.error)) for each in old.types)
        passed_over = tuple(replace(each, reason=scrub(each.reason)) for each in old.passed_over)
        return replace(old, name=name, types=types, passed_over=passed_over)

    def command(line: str) -> str:
        return _command(line, comparison, scrub)

    cases = (
        replace(
            c,
            cost=replace(c.cost, errors={side: scrub(why) for side, why in c.cost.errors.items()}),
            frames=renamed(c.frames),
            functions=renamed(c.functions),
            bytecodes=renamed(c.bytecodes),
        )
        for c in comparison.cases
    )
    notices = (
        replace(n, message=scrub(n.message), remedy=scrub(n.remedy)) for n in comparison.notices
    )
    return replace(
        comparison,
        base=side(comparison.base, names[0]),
        head=side(comparison.head, names[1]),
        cases=tuple(cases),
        notices=tuple(notices),
        commands=tuple(filter(None, map(command, comparison.commands))),
        settle_command=comparison.settle_command and command(comparison.settle_command),
    )


def _scrubber(comparison: Comparison) -> Callable[[str], str]:
    """Known paths are replaced first, because they may contain spaces."""
    known = {}
    for side, name in zip((comparison.base, comparison.head), side_names(comparison), strict=True):
        if side.cases_file:
            known[str(PurePosixPath(side.cases_file).parent) + "/"] = _PLACEHOLDER
        known[side.executable] = "python"
        if _environment_name(side):
            known[side.name] = _PLACEHOLDER + name
    if repo := comparison.base.repo or comparison.head.repo:
        known = {
            path: text
            for path, text in known.items()
            if text != _PLACEHOLDER or not path.startswith(f"{repo}/")
        }
        known |= {f"{repo}/": "", repo: "."}
    longest_first = sorted((path for path in known if len(path) > 1), key=len, reverse=True)
    whole = (re.escape(path) + r"(?![\w-])" * (path[-1] != "/") for path in longest_first)
    pattern = re.compile(rf"(?<![\w./])(?:{'|'.join(whole)})|{_PATH.pattern}")

    def shortened(match: re.Match[str]) -> str:
        if match[0] in known:
            return known[match[0]]
        if _HOME.fullmatch(match[0]):
            return "~"
        root = _ROOT.match(match[0])
        return match[0][root.end() :] if root else _PLACEHOLDER + PurePosixPath(match[0]).name

    return lambda text: pattern.sub(shortened, text)


def _command(line: str, comparison: Comparison, scrub: Callable[[str], str]) -> str:
    """Rewrite a command to run in the checkout. The user's own statements stay as they are."""
    try:
        words = shlex.split(line)
    except ValueError:
        return scrub(line)
    if "--repo" in words[:-1]:
        del words[(at := words.index("--repo")) : at + 2]
    if len(words) == 2 and words[0] == "export":
        name, _, value = words[1].partition("=")
        return "" if name == "DISPATCHBENCH_REPO" else f"export {name}={shlex.quote(scrub(value))}"
    is_code = [
        word.startswith(_USERS_CODE) or before == "-b"
        for before, word in zip(["", *words], words, strict=False)
    ]
    return shlex.join(
        word if code else scrub(word) for word, code in zip(words, is_code, strict=True)
    )
