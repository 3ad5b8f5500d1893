"""Which files hold tests or benchmarks, and each side's copy of them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...base.errors import InputError
from ...base.text import code
from ...changes.goals import Goal, Likelihood
from ...measured.programs.model import IS_TEST, Kind, Program
from ...targets.git.checkout import SUBMODULE, SYMLINK, Tree
from ...targets.preparer import Preparer
from ...targets.resolve import Target

_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_tests?|tests)\.py$")
# Benchmarks are often long, and run only if `--from` names them.
_NOT_SEARCHED = re.compile(
    r"(^|/)(benchmarks?|third_?party|3rdparty|_?vendor(ed)?|testing/_internal|\.[^/]*)/"
)
_SIGNS: dict[Kind, re.Pattern[bytes]] = {
    "pytest": re.compile(rb"^[ \t]*(def test|class Test)", re.MULTILINE),
    "asv": re.compile(rb"^[ \t]*(def time_|class Time)", re.MULTILINE),
    "script": re.compile(rb"\btimeit\b|\bTimer\b"),
}
_ASV_ATTRIBUTES = re.compile(rb"def time_\w+\(self|^\s*(params =|def setup)", re.MULTILINE)


@dataclass(frozen=True)
class Named:
    """A program that the user named, and the entries that they want of it."""

    program: Program
    name: str = ""

    def wants(self, entry: str) -> bool:
        """The name may be that of a class or a function, with or without parameters."""
        name, own = (f".{each.replace('::', '.')}" for each in (self.name, entry))
        return not self.name or bool(re.search(rf"{re.escape(name)}($|[.\[(])", own))


class Files:
    def __init__(self, preparer: Preparer, targets: Mapping[str, Target]) -> None:
        """``targets`` has the "head", and the "base" if there is one."""
        self._resolver, self._scratch = preparer.resolver, preparer.scratch
        self._targets = targets
        self._trees: dict[str, Tree] = {
            side: self._resolver.revision(target).tree if target.overlaid else {}
            for side, target in targets.items()
        }

    def tests(self, side: str) -> list[str]:
        """PyTorch's package has helpers that are named like tests, but holds none."""
        helpers = ("torch/",) * (self._resolver.package == "torch")
        return [
            path
            for path, entry in self._trees[side].items()
            if _TEST_FILE.search(path) and entry.mode not in (SUBMODULE, SYMLINK)
            if not (_NOT_SEARCHED.search(path) or path.startswith(helpers))
        ]

    def likelihood(self, side: str, goals: Sequence[Goal]) -> Likelihood:
        own, (other, *_) = self._trees[side], [t for s, t in self._trees.items() if s != side]
        tests = self.tests(side)
        touched = [path for path in tests if own[path] != other.get(path)]
        before = {**dict.fromkeys(touched, b""), **self._read(other, touched)}
        return Likelihood(self._read(own, tests), before, self._read(own, [g.file for g in goals]))

    @cached_property
    def tests_differ(self) -> bool:
        base, head = (self._trees.get(side, {}) for side in ("base", "head"))
        return any(base.get(p) != head.get(p) for p in filter(IS_TEST.search, {*base, *head}))

    def is_unchanged(self, file: str) -> bool:
        return len({tree.get(file) for tree in self._trees.values()}) == 1

    def program(self, side: str, file: str, kind: Kind = "pytest") -> Program:
        checkout, tree = self._resolver.checkout, self._trees[side]
        assert checkout is not None
        top = self._scratch.of_commit(checkout, self._targets[side].id, tree, file)
        return Program(kind, str(top), file)

    def own_copy(self, side: str, program: Program) -> Program:
        """Return the side's own version of a commit's program, if it has one."""
        has_it = self._scratch.is_of_a_commit(program.folder) and program.file in self._trees[side]
        return self.program(side, program.file, program.kind) if has_it else program

    def outside(self, file: Path, kind: Kind) -> Program:
        top, path = self._scratch.of_file(file)
        return Program(kind, str(top), path)

    def named(self, source: str) -> list[Named]:
        """Return the programs that one `--from` names."""
        path, _, name = source.partition("::")
        checkout = self._resolver.checkout
        starts = [self._resolver.typed_in, *([checkout.root] if checkout else [])]
        places = [(start / os.path.expanduser(path)).resolve() for start in starts]
        for place in places:
            if found := [*self._tracked(place)] or [*self._on_disk(place)]:
                return [replace(each, name=name) for each in found]
        if not any(map(Path.exists, places)):
            raise InputError(f"`--from` names {code(path)}, which does not exist.")
        raise InputError(
            f"{code(path)} has no pytest test or benchmark, no `time_*` benchmark of asv, and no "
            "use of `timeit` or of `torch.utils.benchmark.Timer`."
        )

    def _tracked(self, place: Path) -> Iterator[Named]:
        checkout, tree = self._resolver.checkout, self._trees["head"]
        if checkout and place.is_relative_to(root := checkout.root.resolve()):
            start = f"/{place.relative_to(root)}/".replace("/./", "/")
            paths = [p for p in tree if f"/{p}/".startswith(start) and p.endswith(".py")]
            for path, source in self._read(tree, paths).items():
                if kind := _kind(path, source, is_named=f"/{path}/" == start):
                    yield Named(self.program("head", path, kind))

    def _on_disk(self, place: Path) -> Iterator[Named]:
        for file in filter(Path.is_file, [place, *sorted(place.rglob("*.py"))]):
            if kind := _kind(str(file), file.read_bytes(), is_named=file == place):
                yield Named(self.outside(file, kind))

    def _read(self, tree: Tree, paths: Sequence[str]) -> dict[str, bytes]:
        checkout = self._resolver.checkout
        present = {path: tree[path] for path in paths if path in tree}
        return dict(checkout.contents(present)) if checkout and present else {}


def _kind(path: str, source: bytes, is_named: bool) -> Kind | None:
    kinds = [kind for kind, sign in _SIGNS.items() if sign.search(source)]
    # A script may have functions with such names too.
    if "script" in kinds and "asv" in kinds and not _ASV_ATTRIBUTES.search(source):
        kinds.remove("asv")
    if _TEST_FILE.search(path):
        return kinds[0] if kinds else "pytest"
    is_helper = not is_named and path.endswith(("conftest.py", "__init__.py"))
    return None if is_helper else next(iter(kinds), None)
