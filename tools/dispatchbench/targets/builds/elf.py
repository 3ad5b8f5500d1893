"""Reading a Linux shared library: what it needs, how it was compiled, and where its code is."""

import mmap
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from struct import iter_unpack
from typing import Any, NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
"""The start of a 64-bit, little-endian file."""
# pyelftools takes ten seconds for the symbols of libtorch_cpu, so they are unpacked directly.
_SYMBOL, _FUNCTION = "<IBxHQQ", 2
# With debug information, GCC records its command line. Clang records only its version.
_PRODUCER = re.compile(rb"\0GNU (?:C\d\d|C\+\+\d\d) ([^\0]*)")
_OPTIMIZATION = re.compile(rb" (-O\w*)")


class Function(NamedTuple):
    address: int
    size: int


class Section(NamedTuple):
    name: str
    address: int
    size: int
    offset: int


@dataclass(frozen=True)
class Elf:
    path: Path

    @classmethod
    def open(cls, path: Path) -> "Elf | None":
        """Return None for a file in another format, or one that a linker has not finished."""
        # Importing this takes 60 ms, which a run on one build need not spend.
        from elftools.common.exceptions import ELFError

        with path.open("rb") as file:
            found = cls(path.resolve()) if file.read(len(_MAGIC)) == _MAGIC else None
        try:
            return found if found and found.sections else None
        except (ELFError, ValueError):
            return None

    @cached_property
    def content(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def _file(self) -> Any:
        from elftools.elf.elffile import ELFFile

        stream: Any = self.content
        return ELFFile(stream)

    @cached_property
    def sections(self) -> dict[str, Section]:
        return {
            each.name: Section(each.name, each["sh_addr"], each["sh_size"], each["sh_offset"])
            for each in self._file.iter_sections()
        }

    @property
    def is_x86_64(self) -> bool:
        return bool(self._file["e_machine"] == "EM_X86_64")

    @property
    def needed(self) -> list[str]:
        """The names of the libraries that it is linked against."""
        dynamic = self._file.get_section_by_name(".dynamic")
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []

    @property
    def build_id(self) -> bytes:
        """The linker's hash, which stays the same when the library is installed or stripped."""
        return self._bytes(".note.gnu.build-id")

    @property
    def options(self) -> dict[str, str]:
        """What the file says of how it was compiled."""
        compilers = {each for each in self._bytes(".comment").split(b"\0") if each}
        strings = self.sections.get(".debug_str", Section("", 0, 0, 0))
        start = max(strings.offset - 1, 0)
        commands = _PRODUCER.findall(self.content, start, start + strings.size)
        levels = {[b"-O0", *_OPTIMIZATION.findall(command)][-1] for command in commands}
        found = {"compiler": compilers, "optimization": levels}
        known = {k: b", ".join(sorted(v)).decode(errors="replace") for k, v in found.items() if v}
        # Only a few files may have been compiled for debugging, and on one side alone.
        return known | {"unoptimized code": "present" if b"-O0" in levels else "absent"}

    @cached_property
    def functions(self) -> dict[tuple[bytes, int], Function]:
        """Each function, by its symbol and the number of earlier ones with the same symbol.

        A stripped library has none.
        """
        names, seen, found = self._bytes(".strtab"), Counter[bytes](), {}
        text = self.sections.get(".text", Section("", 0, 0, 0))
        for name_at, kind, _, address, size in iter_unpack(_SYMBOL, self._bytes(".symtab")):
            if kind & 15 == _FUNCTION and size and 0 <= address - text.address < text.size:
                name = names[name_at : names.index(0, name_at)]
                found[name, seen[name]] = Function(address, size)
                seen[name] += 1
        return found

    def symbols_with(self, part: bytes) -> Iterator[tuple[bytes, int]]:
        """Yield the keys of the ``functions`` whose symbols contain this. Each follows a NUL."""
        text, starts, keys = self._joined_symbols
        return (keys[bisect(starts, at.start()) - 1] for at in re.finditer(re.escape(part), text))

    @cached_property
    def _joined_symbols(self) -> tuple[bytes, list[int], list[tuple[bytes, int]]]:
        keys = list(self.functions)
        starts = accumulate((len(name) + 1 for name, _ in keys), initial=0)
        return b"".join(b"\0" + name for name, _ in keys), list(starts), keys

    def offset_of(self, function: Function) -> int:
        text = self.sections[".text"]
        return function.address - text.address + text.offset

    def code_of(self, function: Function) -> bytes:
        start = self.offset_of(function)
        return self.content[start : start + function.size]

    def _bytes(self, section: str) -> bytes:
        found = self.sections.get(section)
        return self.content[found.offset : found.offset + found.size] if found else b""
