"""Choosing a command's cases from its flags, such as ``-b``, ``--all`` and ``--from``."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.case_id import CaseId, american, split_size
from ..base.errors import InputError
from ..base.text import code
from ..targets.found_types import TypeFilter
from ..targets.statements import OPERAND

if TYPE_CHECKING:
    from ..targets.side import CaseInfo

DEVICES = ("cpu", "cuda")


@dataclass(frozen=True)
class Choice:
    patterns: Sequence[str] = ()
    everything: bool = False
    device: str | None = None
    sources: Sequence[str] = ()
    """The values of `--from`."""
    tests: bool = True
    """Whether the repository's tests may be run."""
    benchmarks: Sequence[tuple[Path, Collection[str]]] = ()
    """Files of asv's benchmark folder, each with the `time_*` entries to time beside the cases."""
    only_benchmarks: bool = False
    """Whether asv's filters match nothing else."""

    @property
    def is_narrowed(self) -> bool:
        """Whether the user has named the cases, in place of the default set."""
        return bool(self.patterns or self.sources or self.only_benchmarks)

    @classmethod
    def given(
        cls,
        patterns: Sequence[str] | None,
        everything: bool = False,
        device: str | None = None,
        sources: Sequence[str] | None = (),
        tests: bool = True,
    ) -> Choice:
        """Read the flags, or else the environment. Reject a malformed pattern or setting."""
        for pattern in patterns or ():
            compile_filter(pattern)
        device = device or os.environ.get("DISPATCHBENCH_DEVICE") or None
        if device not in (None, *DEVICES):
            raise InputError(f"`DISPATCHBENCH_DEVICE` is {code(device)}. Use `cpu` or `cuda`.")
        if sources and device == "cuda":
            raise InputError("Tests and benchmarks run on the CPU, so `--from` excludes `cuda`.")
        everything = is_switched_on("DISPATCHBENCH_ALL") or everything
        tests = is_switched_on("DISPATCHBENCH_TESTS", default=True) and tests
        return cls(tuple(patterns or ()), everything, device, tuple(sources or ()), tests)

    def exactly(self, ids: Iterable[str]) -> Choice:
        patterns = [f"^{re.escape(case_id)}$" for case_id in ids]
        return replace(self, patterns=patterns, everything=True, device=None)

    @property
    def types(self) -> TypeFilter:
        """The found types that a comparison with this choice may time."""
        return TypeFilter(tuple(self.patterns), not (self.patterns or self.everything))

    @property
    def source_flags(self) -> list[str]:
        return [f"--from={source}" for source in self.sources]

    @property
    def flags(self) -> list[str]:
        """Return the command-line flags that reproduce this choice."""
        flags = [f"--bench={pattern}" for pattern in self.patterns] + ["--all"] * self.everything
        flags += self.source_flags + ["--no-tests"] * (not self.tests)
        return [*flags, "--device", self.device] if self.device else flags

    @property
    def settings(self) -> dict[str, str]:
        """Return the environment variables that stand for these flags under asv."""
        settings = {"DISPATCHBENCH_ALL": "1" * self.everything, "DISPATCHBENCH_DEVICE": self.device}
        settings["DISPATCHBENCH_TESTS"] = "0" * (not self.tests)
        return {name: value for name, value in settings.items() if value}

    def among(self, cases: Mapping[str, CaseInfo], or_after: str = "") -> list[str]:
        """Return the ids of the chosen cases.

        A pattern that matches no id is tried again with the prefix ``or_after`` added to each.
        """
        chosen = set() if self.is_narrowed else set(self._candidates(cases))
        # These are listed only if they were asked for.
        chosen.update(case.id for case in cases.values() if case.is_in_program)
        chosen.update(
            case for case in cases if self.sources and CaseId.parse(case).operand == OPERAND
        )
        for pattern in self.patterns:
            if not (found := self.finds(pattern, cases, or_after)):
                raise _no_match(pattern, self.device)
            chosen.update(found)
        return [case_id for case_id in cases if case_id in chosen]

    def may_add(self, cases: Mapping[str, CaseInfo]) -> list[str]:
        """Return the ids that a diff may add to the chosen. `-b` and `--from` allow none."""
        every = [] if self.is_narrowed else replace(self, everything=True)._candidates(cases)
        return [case_id for case_id in every if not (self.everything or cases[case_id].default)]

    def finds(self, pattern: str, cases: Mapping[str, CaseInfo], or_after: str = "") -> list[str]:
        """Compiling takes seconds, so a compiled case is left out if its eager twin matches too."""
        ids = replace(self, everything=True)._candidates(cases)
        found = _search(pattern, ids) or _search(pattern, ids, or_after)
        eager = set() if self.everything else {i for i in found if cases[i].executor == "eager"}
        return [i for i in found if i in eager or "/".join(i.split("/")[:3]) not in eager]

    def _candidates(self, cases: Mapping[str, CaseInfo]) -> list[str]:
        on_device = (case for case in cases.values() if self.device in (None, case.device))
        return [case.id for case in on_device if self.everything or case.default]


def is_switched_on(variable: str, default: bool = False) -> bool:
    """Read an environment variable that stands for a flag."""
    if (setting := os.environ.get(variable, "")) not in ("", "0", "1"):
        raise InputError(f"`{variable}` is {code(setting)}. Use `1` or `0`.")
    return setting == "1" if setting else default


def select(ids: Iterable[str], patterns: Sequence[str] | None) -> list[str]:
    """Return the ids that match any pattern. Raise an error if a pattern matches no id."""
    ids = list(ids)
    chosen = set() if patterns else set(ids)
    for pattern in patterns or ():
        if not (found := _search(pattern, ids)):
            raise _no_match(pattern)
        chosen.update(found)
    return [case_id for case_id in ids if case_id in chosen]


def matches(pattern: str, name: str) -> bool:
    search = compile_filter(pattern).search
    return bool(search(name) or search(american(name)))


def _search(pattern: str, ids: list[str], prefix: str = "") -> list[str]:
    return [i for i in ids if any(matches(pattern, prefix + n) for n in {i, split_size(i)[0]})]


def _no_match(pattern: str, device: str | None = None) -> InputError:
    on = f" on `{device}`" if device else ""
    return InputError(
        f"The filter {code(pattern)} matches no case{on}. `dispatchbench list --all` shows the "
        "ids, and with `--target WORKTREE` it includes your library's."
    )


def compile_filter(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        message = f"The filter {code(pattern)} is not a regular expression: {error}."
        raise InputError(message) from error
