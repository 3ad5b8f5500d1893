"""What a search of the tests looks for, and which tests are likeliest to run it."""

import ast
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from ..measured.programs.model import Line
from .changed_code import ChangedCode
from .python_diff import ChangedFunction

_WORD = re.compile(r"[A-Za-z_]\w*")
# A function's own name says most about a test, then its class, its callers and its neighbors.
_OWN_NAME, _CLASS_NAME, _CALLER, _MODULE_NAME, _NEIGHBOR = 4.0, 3.0, 3.0, 1.5, 0.5
_TOUCHED = 1000.0
# A word in a test's name counts as much as this many in its body.
_IN_ITS_NAME = 6
# More mentions than this only show that a file is long.
_MANY = 15


@dataclass(frozen=True)
class Goal:
    """A changed function, as one side has it."""

    file: str
    function: str
    statements: tuple[frozenset[Line], ...]
    """For each changed statement, the lines of which any one shows that it ran."""

    @property
    def name(self) -> str:
        return f"{self.file}::{self.function}"

    @property
    def lines(self) -> frozenset[Line]:
        return frozenset[Line]().union(*self.statements)


def goals(code: ChangedCode | None, side: str) -> list[Goal]:
    functions = code.functions.items() if code else ()
    found = (_goal(file, each, side) for file, changed in functions for each in changed)
    return [goal for goal in found if goal.statements]


def _goal(file: str, function: ChangedFunction, side: str) -> Goal:
    changed = [each for each in getattr(function, side) if not each.import_only]
    # No passing call takes an error branch, but passing it by shows what it costs.
    ordinary = [each for each in changed if not each.guard]
    statements = (
        frozenset((file, line) for line in each.guard or each.shown_by) | each.elsewhere
        for each in ordinary or changed
    )
    return Goal(file, function.name, tuple(dict.fromkeys(filter(None, statements))))


def statements_run(wanted: Iterable[Goal], lines: Iterable[Line]) -> frozenset[tuple[str, int]]:
    """Return the goal's name and the index of each statement that these lines show."""
    run = set(lines)
    return frozenset(
        (goal.name, at) for goal in wanted for at, own in enumerate(goal.statements) if own & run
    )


class Likelihood:
    """Scores test files, and the tests in one, by the changed names that they mention."""

    def __init__(
        self, tests: Mapping[str, bytes], before: Mapping[str, bytes], modules: Mapping[str, bytes]
    ) -> None:
        """``before`` has the other side's version of each test file that the diff touches."""
        self._tests, self._before, self._modules = tests, before, modules
        self._neighbors = {file: set(_definitions(source)) for file, source in modules.items()}
        self._words = {file: Counter(_words(source)) for file, source in tests.items()}
        self._weights = lru_cache(self._weights_of)
        self._files_with = Counter(word for words in self._words.values() for word in words)

    def of_file(self, file: str, wanted: Sequence[Goal]) -> float:
        named = self._score(Counter(_parts(file)), wanted)
        mentioned = self._score(self._words[file], wanted)
        # Tests' folders mirror the package's, so one of another name is about something else.
        changed = {word for goal in wanted for word in _parts(goal.file)}
        foreign = sum(_plain(each) not in changed for each in PurePosixPath(file).parts[1:-1])
        return _TOUCHED * (file in self._before) + (2 * named + mentioned) / (1 + 2 * foreign)

    def ordered(self, file: str, entries: Sequence[str], wanted: Sequence[Goal]) -> list[str]:
        """Put the likeliest tests first, but a test's many variants after the other tests."""
        sources = _definitions(self._tests[file], every=True)
        old = _definitions(self._before[file], every=True) if file in self._before else sources
        scores = {
            name: _TOUCHED * (old.get(name) != text) + self._score(Counter(_words(text)), wanted)
            for name, text in sources.items()
        }
        variants, ranks = Counter[str](), {}

        def score(entry: str) -> float:
            own = _IN_ITS_NAME * self._score(Counter(_parts(entry.rpartition("::")[2])), wanted)
            return own + scores.get(_function_of(entry, sources), 0.0)

        scored = {entry: score(entry) for entry in _spread(entries)}
        for entry in sorted(scored, key=lambda entry: -scored[entry]):
            variants[function := _function_of(entry, sources)] += 1
            ranks[entry] = -(scored[entry] + 1) / variants[function]
        return sorted(ranks, key=ranks.__getitem__)

    def _weights_of(self, wanted: tuple[Goal, ...]) -> dict[str, float]:
        weights: dict[str, float] = {}
        for goal in wanted:
            *classes, own = goal.function.replace(".<locals>", "").split(".")
            path = PurePosixPath(goal.file)
            module = path.parent.name if path.stem == "__init__" else path.stem
            named = {own: _OWN_NAME, module: _MODULE_NAME, **dict.fromkeys(classes, _CLASS_NAME)}
            neighbors = dict.fromkeys(self._neighbors.get(goal.file, ()), _NEIGHBOR)
            methods = _definitions(self._modules.get(goal.file, b""), every=True)
            callers = {name: _CALLER for name, text in methods.items() if f"{own}(" in text}
            for name, weight in {**neighbors, **callers, **named}.items():
                weights[_plain(name)] = max(weight, weights.get(_plain(name), 0))
        return weights

    def _score(self, words: Counter[str], wanted: Sequence[Goal]) -> float:
        weights = self._weights(tuple(wanted))

        def rarity(word: str) -> float:
            return math.log1p(len(self._words) / (self._files_with[word] or 1))

        found = weights.keys() & words.keys()
        return sum(
            weights[word] * rarity(word) * math.log2(1 + min(words[word], _MANY)) for word in found
        )


def _plain(name: str) -> str:
    """`EdgeIndex`, `edge_index` and `_edge_index` are one word."""
    return name.replace("_", "").lower()


def _words(source: bytes | str) -> Iterable[str]:
    text = source if isinstance(source, str) else source.decode("latin-1")
    return map(_plain, _WORD.findall(text))


def _parts(name: str) -> set[str]:
    """Return every run of words in a name, such as `edgeindex` in `test_edge_index_sort`."""
    words = re.findall("[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name)[:40]
    return {"".join(words[at : at + n]).lower() for at in range(len(words)) for n in range(1, 7)}


@lru_cache(maxsize=64)
def _definitions(source: bytes, every: bool = False) -> dict[str, str]:
    """Map the names of a file's top-level definitions, or of ``every`` function, to their text."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        return {}
    if every:
        body += [each for node in body if isinstance(node, ast.ClassDef) for each in node.body]
        body = [node for node in body if isinstance(node, ast.FunctionDef)]
    lines, texts = source.decode("latin-1").split("\n"), dict[str, str]()
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            text = "\n".join(lines[first - 1 : node.end_lineno])
            texts[node.name] = texts.get(node.name, "") + text
    return texts


def _function_of(entry: str, functions: Mapping[str, str]) -> str:
    """A generated test has its function's name and more, as in `test_add_cpu_float32`."""
    name = whole = entry.partition("[")[0].rpartition("::")[2]
    while name and name not in functions:
        name = name.rpartition("_")[0]
    return name or whole


def _spread(entries: Sequence[str]) -> list[str]:
    """Neighboring variants differ in one parameter, so take them far apart, the same way always."""
    golden = (math.sqrt(5) - 1) / 2
    return [entries[at] for at in sorted(range(len(entries)), key=lambda at: at * golden % 1)]
