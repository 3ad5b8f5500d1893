"""Joining a diff in C or C++ to the functions of the two builds, so that calls to them can be seen.

The sources say which definitions were edited, and the binaries say where their code has gone.

A function counts as run if a call entered it, or a function that inlined it, whichever branch the
call took.
"""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from posixpath import basename

from ..measured.inspection.breakpoints import Watched
from ..render.names import without_arguments
from ..targets.builds.elf import Elf
from ..targets.installation import Installation, same_content
from .c_source import UNNAMED, Definition, Edit, Source
from .machine_code import Symbol, differing_functions
from .python_diff import ChangedFunction, Statement

RECOMPILED = "<other recompiled code>"
"""The functions whose machine code differs, and that may hold an edit that was not followed."""
# Watching this many functions takes each case 10 ms.
_MOST_WATCHED = 2000
# A definition is followed through at most this many functions that were inlined.
_MOST_INLINED = 20
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh)$")

_Place = tuple[str, Symbol]
"""A library's path in its package, and one of its functions."""
Users = Callable[[str], Mapping[str, bytes]]
"""Returns the native sources that contain a word."""


@dataclass(frozen=True)
class NativeDiff:
    functions: dict[str, list[ChangedFunction]] = field(default_factory=dict)
    """By file, with one statement each, which stands for the whole function."""
    watched: tuple[Sequence[Watched], Sequence[Watched]] = ((), ())
    """On each side, the entry of every function whose call shows one of those statements."""
    everywhere: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The statements that every case is taken to run, because they have too many functions."""
    traced: frozenset[str] = frozenset()
    """The files whose every change is in ``functions``."""


def native_diff(
    edits: Mapping[str, Edit], builds: Sequence[Installation], users: Users, is_whole: bool = True
) -> NativeDiff:
    """The result is empty unless both builds have symbols, and are for Linux on x86-64.

    ``is_whole`` says that no other native source has changed.
    """
    if (libraries := _differing_libraries(*builds)) is None:
        return NativeDiff()
    moves = {(old, new) for edit in edits.values() for old, new in edit.moves if old != new}
    differing = {
        (name, symbol)
        for name, (base, head) in libraries.items()
        for symbol in differing_functions(base, head, moves)
    }
    # An edit that is in no definition, such as another `#include`, could have any effect.
    changed = {file: found for file, edit in edits.items() if (found := edit.changed())}
    edited = {each.name for found in changed.values() for each in found if each.has_body}
    symbols = _Symbols(libraries, differing, edited, cache(users))

    places: dict[tuple[str, str, int], set[_Place]] = {}
    for file, found in changed.items():
        sources = edits[file].head, edits[file].base
        firsts = {each.name: each for each in reversed(found)}
        for name, each in sorted(firsts.items(), key=lambda item: item[1].lines[0]):
            bodies = max(
                sum(d.has_body and d.name == name and d in found for d in source.definitions or ())
                for source in sources
            )
            # The declaration of an edited function adds nothing to its definition.
            groups = symbols.of(each, bodies, file, sources) if bodies or name not in edited else []
            for number, group in enumerate(groups, 1):
                label = f"{name} (overload {number})" if len(groups) > 1 else name
                places[file, label, each.lines[0]] = set(sorted(group)[:_MOST_WATCHED])
                symbols.suspects.update(group)
    # A compiler also reworks the functions near an edit. Like link order, that is an accident.
    is_explained = is_whole and edits.keys() == changed.keys() | _empty(edits)
    is_explained &= all(places.values()) and not any(map(_HEADER.search, changed))
    others = (symbols.suspects | (set() if is_explained else differing)).difference(
        *places.values()
    )
    for library in sorted({library for library, _ in others}):
        # A function's cold part is reached only through the function.
        own = {p for p in others if p[0] == library and b".cold" not in p[1][0]}
        places[basename(library), RECOMPILED, 1] = own
    return _joined(places, libraries, frozenset(changed))


def _empty(edits: Mapping[str, Edit]) -> set[str]:
    return {file for file, edit in edits.items() if edit.is_empty}


def _joined(
    places: Mapping[tuple[str, str, int], set[_Place]],
    libraries: Mapping[str, tuple[Elf, Elf]],
    traced: frozenset[str],
) -> NativeDiff:
    functions, everywhere = defaultdict(list), {}
    watched: tuple[list[Watched], list[Watched]] = ([], [])
    taken: set[tuple[str, int]] = set()
    for (file, name, line), own in places.items():
        # A removed definition may have had the line of an added one.
        while (file, line) in taken:
            line += 1
        taken.add((file, line))
        if name == RECOMPILED and len(own) > _MOST_WATCHED:
            everywhere[file], own = [line], set()
        statement, sides = (Statement(line, frozenset([line])),), []
        for side, entries in enumerate(watched):
            elves = ((libraries[at][side], symbol) for at, symbol in sorted(own))
            present = [(elf, elf.functions[s]) for elf, s in elves if s in elf.functions]
            entries += (Watched(str(elf.path), elf.offset_of(f), file, line) for elf, f in present)
            sides.append(statement if present or not own else ())
        functions[file].append(ChangedFunction(name, sides[0], sides[1]))
    return NativeDiff(dict(functions), watched, everywhere, traced)


def _differing_libraries(
    base: Installation, head: Installation
) -> dict[str, tuple[Elf, Elf]] | None:
    """If the builds are identical, return them all, since the edits then compile to the same."""
    old, new = base.binaries, head.binaries
    if old.keys() != new.keys():
        return None
    # Of a library's several names, only the one with its whole version is ever a file's own.
    names = [name for name in old if not any(other.startswith(f"{name}.") for other in old)]
    unequal = [name for name in names if not same_content(old[name], new[name])]
    found = {}
    for name in unequal or names:
        before, after = Elf.open(old[name]), Elf.open(new[name])
        if not (before and after and before.is_x86_64 and after.is_x86_64):
            return None
        if all(".symtab" in elf.sections for elf in (before, after)):
            found[name] = before, after
        elif unequal:
            return None
    return {name: sides for name, sides in found.items() if all(e.functions for e in sides)} or None


@dataclass(frozen=True)
class _Symbols:
    libraries: Mapping[str, tuple[Elf, Elf]]
    differing: set[_Place]
    edited: Collection[str]
    users: Users
    suspects: set[_Place] = field(default_factory=set)
    """They may hold an edit that changed only an address, such as that of a callee."""
    _by_name: dict[str, set[_Place]] = field(default_factory=dict)

    def of(
        self, definition: Definition, bodies: int, file: str, sources: Sequence[Source]
    ) -> list[set[_Place]]:
        """Return the functions that hold a definition's code: its own, and where it is inlined.

        If several ``bodies`` of one name were edited, each overload is a group that must run.
        """
        own, near = self._named(definition), [d for s in sources for d in s.definitions or ()]
        overloads, inlining, unchanged = (
            _overloads(own & self.differing),
            set[_Place](),
            set[_Place](),
        )
        pending, seen = [(definition, file)], {definition.name}
        for used, used_in in pending:
            for user, its_file in self._users_of(used, used_in, file, near):
                # A caller that was edited too differs anyway.
                if user.name in seen or (overloads and user.name in self.edited):
                    continue
                seen.add(user.name)
                theirs = self._named(user)
                inlining |= theirs & self.differing
                unchanged |= theirs if its_file == file else set()
                self.suspects.update(theirs if _HEADER.search(file) or not own else ())
                # Code reaches further only through a function that is itself inlined.
                if not theirs and len(pending) < _MOST_INLINED:
                    pending.append((user, its_file))
        self.suspects.update(own if not overloads else ())
        if bodies > 1 and overloads:
            return [*overloads, *[inlining] * (len(overloads) < bodies)]
        if found := inlining.union(*overloads):
            return [found]
        # A change to data, or one that compiles to the same code, leaves every function as it was.
        return [(own or unchanged) if len(_overloads(own)) <= 1 else set()]

    def _users_of(
        self, used: Definition, used_in: str, file: str, near: Sequence[Definition]
    ) -> Iterator[tuple[Definition, str]]:
        if used.name == UNNAMED:
            return
        files = {file: near}
        if _HEADER.search(used_in):
            others = self.users(used.word).items()
            files = {path: _definitions(text) for path, text in others} | files
        for path, definitions in files.items():
            yield from ((each, path) for each in definitions if used.word in each.words)

    def _named(self, definition: Definition) -> set[_Place]:
        """A lambda's symbol, and that of a template that is given one, name its function too."""
        name = definition.name
        if definition.is_function and name not in self._by_name:
            self._by_name[name] = {*self._search(name)}
        return self._by_name[name] if definition.is_function else set()

    def _search(self, name: str) -> Iterator[_Place]:
        # An operator's symbol has no word of its own, and a constructor's has only its class.
        words = re.findall(r"\w+", name.partition("operator")[0])
        plain, parts = name.encode(), [b"%d%s" % (len(w), w.encode()) for w in words[-1:]]
        pattern = re.compile(rf"(?<![\w~]){re.escape(name)}(<\.\.\.>|\[abi:\w+\])*\(")
        for library, sides in self.libraries.items():
            in_c = (s for elf in sides for s in elf.symbols_with(b"\0" + plain))
            yield from ((library, s) for s in in_c if s[0].partition(b".")[0] == plain)
            likely = {s for elf in sides for part in parts for s in elf.symbols_with(part)}
            yield from ((library, s) for s in likely if any(map(pattern.search, _spellings(s[0]))))


def _overloads(places: Collection[_Place]) -> list[set[_Place]]:
    """Group a function with its clones, such as its `.cold` part."""
    groups = defaultdict(set)
    for place in sorted(places):
        groups[place[1][0].partition(b".")[0]].add(place)
    return list(groups.values())


@cache
def _definitions(source: bytes) -> Sequence[Definition]:
    return Source(source).definitions or ()


@cache
def _spellings(symbol: bytes) -> tuple[str, str]:
    """Return a C++ function's name with its template arguments, and without."""
    demangle = _runtime()["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    text = demangle(symbol.partition(b".")[0], None, None, None)
    name = ctypes.string_at(text).decode("latin-1") if text else ""
    _runtime().free(ctypes.c_void_p(text))
    return name, without_arguments(name).replace("<...>::", "::")


@cache
def _runtime() -> ctypes.CDLL:
    """torch needs this library too."""
    return ctypes.CDLL("libstdc++.so.6")
