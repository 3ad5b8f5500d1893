"""The record of what a side measured, and the warnings that follow from it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from ..base.case_id import CaseId, on_cuda
from ..base.notices import Notice
from ..base.text import code, some
from .found_types import FoundType
from .program_cases import PassedOver, ProgramCase
from .statements import Statement, statement_of

# The libraries that built-in cases use, each with the word that appears in those cases' ids.
_CATALOG_WORDS = {"torchao": "quantised", "thunder": "thunder"}
SKIPPED_REBUILD = (
    "Unless the change compiles to the same code, the rebuild skipped it: build from clean."
)

Kind = Literal["commit", "worktree", "environment", "installed"]


@dataclass(frozen=True)
class Binaries:
    """Where the binaries of a commit or of `WORKTREE` came from."""

    origin: Literal["current", "snapshot", "borrowed", "none"]
    """`borrowed` binaries are not known to come from the side's sources. `none` means unbuilt."""
    sources: str
    """A hash of the side's native sources, or "" if nothing is built."""
    snapshot: str | None = None
    """The snapshot's id."""
    command: str | None = None
    """The `--build` command that made the snapshot."""


@dataclass(frozen=True)
class Provenance:
    name: str
    """The target as the user typed it."""
    id: str
    """A commit's hash. Any other kind has a hash that changes with its edits or its build."""
    kind: Kind
    package: str
    repo: str | None
    executable: str
    python: str
    python_build: str
    platform: str
    torch: str
    torch_commit: str | None
    cuda: str | None
    build_id: str
    """A hash of the binaries' version, sizes and headers."""
    native_mismatch: tuple[str, ...] | None
    """Native sources that differ from those the binaries were built from. None if unknown."""
    build_flags: dict[str, str] | None = None
    """The compiler and build settings that torch reports. None if unknown."""
    cases_file: str | None = None
    gpu: str | None = None
    gpu_driver: str | None = None
    cuda_launch_blocking: bool = False
    """Whether the variable of that name was set."""
    binaries: Binaries | None = None
    """None for an environment, and for a package without native sources."""
    shadowed: bool = False
    """Whether Python's path has the checkout, but imports another copy of the package."""
    package_was_found: bool = False
    """Whether the package was found in the checkout, and not named by the user."""
    statements: tuple[Statement, ...] = ()
    types: tuple[FoundType, ...] | None = None
    """The library's tensor-like types, or None if they were not searched for."""
    gpu_exclusive: bool = False
    """Whether the GPU is in exclusive-process mode."""
    gpu_contexts: int | None = None
    """How many processes the GPU had room for at the start, or None if that is unknown."""
    waits_for_gpu: tuple[str, ...] = ()
    """The cases that can run here and are labeled as waiting for the GPU."""
    program_cases: tuple[ProgramCase, ...] = ()
    """The cases that come from the user's tests and benchmarks."""
    passed_over: tuple[PassedOver, ...] = ()
    """The tests and benchmarks that were tried, and could not give a case."""

    @property
    def has_own_binaries(self) -> bool:
        return self.binaries is not None and self.binaries.origin in ("current", "snapshot")

    def label(self, case_id: str) -> str:
        """Return a statement's own text, and any other case's id."""
        statement = statement_of(case_id, self.statements) if self.statements else None
        own = self.program_case(case_id)
        return statement.code if statement else own.label if own else case_id

    def program_case(self, case_id: str) -> ProgramCase | None:
        return next((each for each in self.program_cases if each.id == case_id), None)

    @property
    def lasting_name(self) -> str:
        """Return a name that stays valid: the hash for a commit, because branches move."""
        return self.id[:12] if self.kind == "commit" else self.name


def same_binaries(base: Provenance, head: Provenance) -> bool:
    """Check whether two sides are known to run the very same binaries."""
    # Two environments with the same build of torch may differ in any other binary.
    old, new = (
        (side.build_id, side.executable, side.binaries and side.binaries.sources)
        for side in (base, head)
    )
    return old == new


def build_command(base: Provenance, head: Provenance) -> str | None:
    commands = (side.binaries.command for side in (head, base) if side.binaries)
    return next(filter(None, commands), None)


def side_notices(side: Provenance, case_ids: Collection[str] = ()) -> list[Notice]:
    notices = _code_notices(side, case_ids) + binaries_notices([side])
    return notices + gpu_notices([side], case_ids)


def gpu_notices(sides: Collection[Provenance], case_ids: Collection[str]) -> list[Notice]:
    found, cases = [], on_cuda(case_ids)
    if cases and any(side.cuda_launch_blocking for side in sides):
        message = (
            "`CUDA_LAUNCH_BLOCKING` is set, so each CUDA call waits for its kernel. The times then "
            "include GPU work, which hides changes in dispatch overhead."
        )
        found.append(Notice("cuda-launch-blocking", message, "Unset it, and measure again."))
    gpus = [f"{side.gpu}, driver {side.gpu_driver}" for side in sides if side.gpu]
    if cases and len(set(gpus)) > 1:
        message = f"The sides ran on different GPUs or drivers: {some(gpus)}."
        found.append(Notice("different-gpus", message, "Measure both again, in one run."))
    if waiting := [case for case in cases if any(case in side.waits_for_gpu for side in sides)]:
        message = (
            f"Every call of {some(waiting)} waits for the GPU, so its time includes that trip."
        )
        remedy = "The same case on the CPU shows the dispatch cost alone."
        found.append(Notice("waits-for-gpu", message, remedy))
    return found


def _code_notices(side: Provenance, case_ids: Collection[str]) -> list[Notice]:
    word = _CATALOG_WORDS.get(side.package)
    words = {word, *(found.id for found in side.types or ())}
    is_given = side.cases_file or side.statements or side.program_cases
    if is_given or any(words & {*CaseId.parse(i)} for i in case_ids) or side.package == "torch":
        return []
    message = (
        f"No case uses a type from {code(side.package)}, so the results show only how "
        "importing it affects torch's own dispatch."
    )
    remedy = "Name a test or a benchmark with `--from PATH`, or time your own `--stmt CODE`."
    remedy = f"Its cases are outside the default set: add `-b {word}`." if word else remedy
    return [Notice("package-unused", message, remedy)]


def nothing_compared(side: Provenance) -> Notice:
    return Notice(
        "no-repository",
        "No repository is named, so no commit is measured: every ref runs the installed "
        f"{code(side.package)}, and any difference between two refs is noise.",
        "Set `DISPATCHBENCH_REPO` to a checkout to compare its commits. For a library, also "
        "name its package, with `--package` or `DISPATCHBENCH_PACKAGE`.",
    )


def binaries_notices(sides: list[Provenance]) -> list[Notice]:
    notices, package = [], code(sides[0].package)
    if any(side.shadowed for side in sides):
        message = (
            f"Your checkout is on Python's path, but an installed copy of {package} takes "
            "precedence, so the checkout's own binaries are not used."
        )
        remedy = f"If pip brought that copy as a dependency, uninstall {package} with pip."
        notices.append(Notice("shadowed-checkout", message, remedy))
    if any((side.build_flags or {}).get("BUILD_TYPE") == "Debug" for side in sides):
        message = "torch was built without optimization, so its times say little about a release."
        notices.append(Notice("debug-build", message, "Build it without `DEBUG=1`."))
    if not (borrowing := [side for side in sides if side.native_mismatch != ()]):
        return notices
    side, names = borrowing[0], " and ".join(dict.fromkeys(code(s.name) for s in borrowing))
    runs = f"{names} {'run' if ' and ' in names else 'runs'} on the installed binaries of {package}"
    if side.package == "torch":
        runs += f" ({code(side.torch)}, commit {code((side.torch_commit or '?')[:12])})"
    if side.native_mismatch is None:
        message = f"{runs}. Their native sources are unknown, and may differ from yours."
        remedy = "Fetch that commit" if side.package == "torch" else "Build your checkout"
        return [*notices, Notice("unknown-build-commit", message, f"{remedy} to be sure.", "note")]
    message = (
        f"{runs}, which were built from other native sources: "
        f"{some(list(side.native_mismatch), 5)}. A real build may give different times."
    )
    return [*notices, Notice("stale-binaries", message, "Build the base commit, or use `--build`.")]


def _own_builds_notices(base: Provenance, head: Provenance) -> list[Notice]:
    """Say what may make two builds differ by less, or by more, than their sources do."""
    old, new = base.binaries, head.binaries
    if not (old and new) or old.sources == new.sources:
        return []
    notices = []
    if base.build_id == head.build_id:
        message = "The sides differ in their native sources, but their binaries look identical."
        notice = Notice("identical-binaries", message, SKIPPED_REBUILD)
        notices.append(replace(notice, level="note") if old.command and new.command else notice)
    if old.command != new.command:
        ways = (code(side.command) if side.command else "your own build" for side in (old, new))
        message = "The binaries of the base come from {}, and those of the head from {}.".format(
            *ways
        )
        remedy = (
            "If their compiler options differ, remove one with `dispatchbench snapshot --remove`."
        )
        level: Literal["warning", "note"] = "warning" if old.command and new.command else "note"
        notices.append(Notice("different-build-commands", message, remedy, level))
    return notices


def pair_notices(
    base: Provenance, head: Provenance, by_asv: bool = True, case_ids: Collection[str] = ()
) -> list[Notice]:
    notices = [nothing_compared(side) for side in (base, head) if side.kind == "installed"][:1]
    notices += _code_notices(base, case_ids) or _code_notices(head, case_ids)
    notices += binaries_notices([base, head]) + _own_builds_notices(base, head)
    notices += gpu_notices([base, head], case_ids)
    made = {found.id: found.constructor for found in base.types or () if found.constructor}
    for found in head.types or ():
        if found.constructor and (old_way := made.get(found.id)) not in (None, found.constructor):
            message = (
                f"The operands of {code(found.id)} are made with {code(old_way)} on the base, and "
                f"with {code(found.constructor)} on the head."
            )
            remedy = "If those are not alike, give your own with `--stmt` or `--cases`."
            notices.append(Notice("different-constructors", message, remedy))
    if base.id == head.id:
        effect = "its times are compared with themselves" if by_asv else "any difference is noise"
        message = f"{code(base.name)} is on both sides, so {effect}."
        notices.append(Notice("same-target", message, "Name two different targets."))
    if base.python_build != head.python_build:
        effect = (
            "Normalized times are not comparable across Pythons, so raw times are used. "
            "Raw times give a verdict only if the sides were interleaved in one run."
            if by_asv
            else "Every reported change includes the difference between them."
        )
        message = (
            f"The sides run different Pythons ({code(base.python_build)} and "
            f"{code(head.python_build)}). {effect}"
        )
        remedy = "Create both environments from the same interpreter."
        notices.append(Notice("different-pythons", message, remedy))
    remedy = "Build both with the same options."
    if base.cuda != head.cuda:
        builds = (f"CUDA {code(side.cuda)}" if side.cuda else "CPU only" for side in (base, head))
        message = f"The sides are different kinds of build: {' against '.join(builds)}."
        notices.append(Notice("different-builds", message, remedy))
    old, new = base.build_flags, head.build_flags
    if old and new and old != new:
        names = some(sorted(name for name in {*old, *new} if old.get(name) != new.get(name)), 6)
        message = f"The sides were built with different flags: {names}. The JSON has the values."
        notices.append(Notice("different-build-flags", message, remedy))
    return notices
