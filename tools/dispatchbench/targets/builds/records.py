"""What a build's own records say: which sources its binaries lack, and which options it had."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from ..installation import is_binary
from ..native import is_code
from .elf import Elf

_BUILD_FOLDERS = ("build*", "build*/*", "_build", "_skbuild/*/*", "cmake-build-*")
_OPTION = re.compile(
    r"(?m)^(CMAKE_BUILD_TYPE|CMAKE_(?:C|CXX|CUDA)_FLAGS\w*|USE_\w+):\w+=[ \t]*(.*?)[ \t]*$"
)
_IS_BEHIND = re.compile(
    r"(?m)^ninja explain: (output|restat of output|recorded mtime of) (.*) "
    r"older than most recent input (.*) \(-?\d+ vs \d+\)$"
)
_IS_TO_BE_COMPILED = re.compile(
    r"(?m)^ninja explain: (?:output (.*\.o) doesn't exist|command line changed for (.*\.o))$"
)
_LINKED = re.compile(r"\.(o|a|so[.\d]*|dylib)$")
# Up to this version, Ninja's log has the time at which a step ended, and later when it started.
_LOGS_ENDS = "# ninja log v5"
# A compiler has this long to exit after it has written its output.
_AFTER_WRITING_MS = 100


@dataclass(frozen=True)
class Records:
    root: Path
    binaries: Collection[Path]

    def lacking(self, sources: Collection[str]) -> list[str]:
        """List the sources, objects and libraries that are newer than what was made from them."""
        if (ninja := self._ninja) and ninja.explained is not None:
            return sorted({*ninja.behind(self.root, sources), *ninja.not_installed()})
        newest_ns = max(map(max, self._objects.values()), default=0)
        return [
            path
            for path in sources
            # Without a list of each object's headers, one of them at least must be newer.
            if (compiled_ns := self._compiled_ns(path) or (_is_header(path) and newest_ns))
            if latest_ns([self.root / path]) > compiled_ns
        ]

    def covers(self, source: str) -> bool:
        """Check whether ``lacking`` can tell if this source is in every binary that needs it."""
        has_objects = self._compiled_ns(source) or (self._objects and _is_header(source))
        return bool(has_objects or (self._ninja and self._ninja.explained is not None))

    def options(self) -> dict[str, str]:
        """Return the settings that a build can take from outside its sources."""
        found = {
            f"the {name} of {file.name}": value
            for file in self.binaries
            if (elf := Elf.open(file))
            for name, value in elf.options.items()
        }
        return found | dict(_OPTION.findall(self._ninja.cache if self._ninja else ""))

    @cached_property
    def _folders(self) -> list[Path]:
        return [each for pattern in _BUILD_FOLDERS for each in sorted(self.root.glob(pattern))]

    @cached_property
    def _ninja(self) -> "_Ninja | None":
        """A build folder counts only if it has made one of the binaries that are in use."""
        logged = (folder for folder in self._folders if (folder / ".ninja_log").is_file())
        builds = (_Ninja(folder, self.binaries) for folder in logged)
        return next((build for build in builds if build.made_them), None)

    @cached_property
    def _objects(self) -> Mapping[str, list[int]]:
        """The times of the object files, by the name of their source with its parent folder."""
        found, tops = defaultdict(list), [f for f in self._folders if f.parent == self.root]
        for top in tops:
            for file in top.rglob("*.o"):
                found[f"{file.parent.name}/{file.stem}"].append(latest_ns([file]))
        # The objects may be left over from another way of building.
        linked = (file for top in tops for file in top.rglob("*") if is_binary(file.name))
        return found if any(_is_same(a, b) for a in linked for b in self.binaries) else {}

    def _compiled_ns(self, source: str) -> int:
        """CMake adds `.o` to a source's name, and setuptools replaces its suffix."""
        path = PurePosixPath(source)
        names = (f"{path.parent.name}/{name}" for name in (path.name, path.stem))
        times = (ns for name in names for ns in self._objects.get(name, ()))
        return 0 if _is_header(source) else max(times, default=0)


@dataclass(frozen=True)
class _Ninja:
    folder: Path
    binaries: Collection[Path]

    @cached_property
    def cache(self) -> str:
        """CMake's cache, if CMake wrote the build."""
        file = self.folder / "CMakeCache.txt"
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""

    @cached_property
    def _log(self) -> list[list[str]]:
        """A step's line has its start and end in ms, a time, its output, and a hash."""
        lines = os.fsdecode((self.folder / ".ninja_log").read_bytes()).splitlines()
        return [line.split("\t") for line in lines]

    @cached_property
    def _linked(self) -> dict[str, Path]:
        """Map each output that is one of the binaries to its installed file."""
        installed = {file.name: file for file in self.binaries}
        outputs = (step[3] for step in self._log if len(step) == 5)
        named = ((name, installed.get(os.path.basename(name))) for name in outputs)
        return {name: file for name, file in named if file and not os.path.isabs(name)}

    @property
    def made_them(self) -> bool:
        return any(_is_same(self.folder / name, file) for name, file in self._linked.items())

    def not_installed(self) -> Iterator[str]:
        for name, file in self._linked.items():
            is_newer = latest_ns([self.folder / name]) > latest_ns([file])
            if is_newer and not _is_same(self.folder / name, file):
                yield f"{self.folder.name}/{name}"

    def behind(self, root: Path, sources: Collection[str]) -> Iterator[str]:
        for kind, _output, newer in _IS_BEHIND.findall(self.explained or ""):
            path = os.path.relpath(self.folder / newer, root)
            # A step's start is only estimated, and a generated input is written just before it.
            is_generated = kind != "recorded mtime of" and not path.startswith("..")
            # Other inputs, such as those of the type stubs, are not in any binary.
            if path in sources or (is_generated and (is_code(path) or _LINKED.search(path))):
                yield path
        for name in _IS_TO_BE_COMPILED.findall(self.explained or ""):
            yield os.path.relpath(self.folder / "".join(name), root)

    @cached_property
    def explained(self) -> str | None:
        """Ninja's account of what is out of date, or None if it cannot give one.

        After an isolated build, Ninja itself may be gone, or a library that was linked.
        """
        named = re.findall(r"(?m)^CMAKE_MAKE_PROGRAM:\w+=(.*)", self.cache)
        if not (program := next(filter(None, map(shutil.which, [*named, "ninja"])), None)):
            return None
        running: dict[str, Any] = {"cwd": self.folder, "capture_output": True}
        # Ninja may rewrite its logs, so it gets copies of them.
        with tempfile.TemporaryDirectory() as scratch:
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(self.folder / ".ninja_deps", scratch)
            Path(scratch, ".ninja_log").write_bytes(os.fsencode(self._log_of_starts()))
            # Under another name, the build file is not made again first.
            (manifest := Path(scratch, "dry.ninja")).write_text(
                f"include build.ninja\nbuilddir = {scratch.replace('$', '$$')}\n"
            )
            command = [program, "-f", str(manifest)]
            # The log also has the outputs of earlier configurations, which Ninja would refuse.
            known = b"\n" + subprocess.run([*command, "-t", "targets", "all"], **running).stdout
            outputs = [name for name in self._linked if b"\n%s: " % os.fsencode(name) in known]
            done = subprocess.run([*command, "-n", "-d", "explain", "--", *outputs], **running)
        return None if done.returncode else os.fsdecode(done.stderr)

    def _log_of_starts(self) -> str:
        """Ninja then notices a source that was saved while it was being compiled."""
        steps = [list(step) for step in self._log]
        for step in steps if steps[:1] == [[_LOGS_ENDS]] else ():
            if len(step) == 5 and step[3].endswith(".o"):
                running_ms = max(int(step[1]) - int(step[0]) - _AFTER_WRITING_MS, 0)
                step[2] = str(int(step[2]) - running_ms * 1_000_000)
        return "".join("\t".join(step) + "\n" for step in steps)


def latest_ns(files: Iterable[Path]) -> int:
    latest = 0
    for file in files:
        with contextlib.suppress(OSError):  # A sparse checkout lacks some files.
            latest = max(latest, file.stat().st_mtime_ns)
    return latest


def _is_header(path: str) -> bool:
    return path.endswith((".h", ".hh", ".hpp", ".hxx", ".cuh"))


def _is_same(linked: Path, installed: Path) -> bool:
    """Installing may change a library's search path, but not its build id or its size."""
    if linked.name != installed.name or not linked.is_file():
        return False
    old, new = (elf.build_id if (elf := Elf.open(file)) else b"" for file in (linked, installed))
    return old == new if old and new else linked.stat().st_size == installed.stat().st_size
