"""Saying why a side has no binaries, and the exact steps that give it some."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...base.text import code, printable, some
from ..git.checkout import Checkout
from ..native import Sources
from .current import CurrentBuild

_BUILD = "# Build as you usually do."
# setuptools skips the build after a change of flags or of a header.
_FORCED_BUILD = "# Delete the folder `build`, and then build as you usually do."
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".pyx", ".rs")
_UPDATE_SUBMODULES = "git submodule update --init --recursive"


class Lacking(NamedTuple):
    name: str
    commit: str
    sources: Sources


def why_not_current(current: CurrentBuild | None, sources: Sources) -> str:
    if current is None or not current.has_binaries:
        return "Nothing is built."
    if current.origin is None:
        return (
            "The installed binaries were not built in this checkout, so their sources are unknown."
        )
    changed = some(current.origin.mismatch(sources))
    if sources == current.sources and current.is_local:
        cause = (
            f"The current build is older than its native sources: {changed} changed since, or was "
            "checked out again. The last build may also have failed, or have been edited as it ran."
        )
        oldest = current.oldest_module
        return cause + f" If {code(oldest)} is no longer built, delete it." * bool(oldest)
    return f"The current build came from other sources, which differ in {changed}."


def explain(
    checkout: Checkout, package: str, current: CurrentBuild | None, lacking: list[Lacking]
) -> str:
    names = " or ".join(code(side.name) for side in lacking)
    reasons = (why_not_current(current, side.sources) for side in lacking)
    causes = [f"There is no snapshot of {names}.", *dict.fromkeys(reasons)]
    lines = "".join(
        f"    {printable(line)}\n" for line in _commands(checkout, package, current, lacking)
    )
    example = "pip install --no-build-isolation ."
    return (
        f"{' '.join(causes)} To make the binaries, run:\n\n{lines}\n"
        "Or give a command that builds a scratch copy, and leaves your checkout alone: "
        f"`--build '{example}'` for `compare`, or `DISPATCHBENCH_BUILD` for asv."
    )


def _commands(
    checkout: Checkout, package: str, current: CurrentBuild | None, lacking: list[Lacking]
) -> list[str]:
    origin = current.origin if current else None
    here = current.sources if current else None
    states = [side.sources for side in lacking] + ([origin.sources] if origin else [])
    changed = [*(origin.uncertain if origin else ())]
    changed += (path for state in states for path, _ in state.items() ^ states[0].items())
    forced = package != "torch" and not all(path.endswith(_COMPILED) for path in changed)
    build = _FORCED_BUILD if forced else _BUILD
    snapshot = "dispatchbench snapshot" + f" --package {package}" * (package != "torch")

    lines = [f"cd {shlex.quote(str(checkout.root))}"] * (checkout.root != Path.cwd())
    if os.environ.get("DISPATCHBENCH_REPO"):
        snapshot += " --repo ."
    if any(side.sources == here for side in lacking):
        lines += [build, snapshot]
    elif current and current.is_local and origin and not origin.mismatch(current.sources):
        lines.append(f"{snapshot}  # This keeps the build that you have now.")
    if elsewhere := [side for side in lacking if side.sources != here]:
        stashing = [*_with_edits(checkout, checkout.root)] if current else []
        lines += [f"{git} stash --include-untracked" for git in stashing]
        modules = [_UPDATE_SUBMODULES] * (checkout.root / ".gitmodules").exists()
        for side in elsewhere:
            lines += [f"git checkout {side.commit[:12]}", *modules, build, snapshot]
        branch = checkout.output("branch", "--show-current") or checkout.commit("HEAD")[:12]
        lines += [f"git checkout {shlex.quote(branch)}", *modules]
        lines += [f"{git} stash pop --index" for git in reversed(stashing)]
    return lines


def _with_edits(checkout: Checkout, top: Path) -> Iterator[str]:
    """Yield `git` for each repository that has edits of its own. A stash leaves out submodules."""
    changed = [checkout.root / path for path in checkout.changed_paths()]
    modules = [path for path in changed if (path / ".git").exists()]
    for module in modules:
        yield from _with_edits(Checkout(module), top)
    if changed != modules:
        inside = shlex.quote(str(checkout.root.relative_to(top)))
        yield "git" if checkout.root == top else f"git -C {inside}"
