"""Printing asv's table with our verdicts as its marks, for `asv continuous` and `asv compare`."""

import contextlib
import io
import math
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from asv import commands
from asv.commands.compare import Compare
from asv.console import log
from asv.environment import get_environments
from asv.repo import get_repo
from asv.results import Results, get_filename

from ..base.case_id import benchmark_of, case_of, cases_of
from ..base.errors import DamagedFileError, InputError
from ..base.text import count
from ..comparison.model import Comparison
from ..store.asv import lookup
from ..store.asv.comparisons import check_own_binaries, compare_results
from ..targets.git.checkout import UnknownRefError
from ..verdicts.model import CaseChange, slower_and_faster
from ..verdicts.revision import with_factor
from .invocation import Invocation
from .own_benchmarks import paired_cases

# The summary follows asv's table, and should not be pushed off the screen by it.
_MOST_ROWS = 8


@dataclass(frozen=True)
class Table:
    """The rows of one environment."""

    results: Sequence[Any]
    """asv's results for the base and the head."""
    comparison: Comparison | None
    benchmarks: Any = None
    """The benchmarks to show, or None for all that are stored."""


@dataclass(frozen=True)
class _Judged:
    """Replaces one side's samples, to carry our verdict through asv to ``is_result_better``."""

    is_better: bool


def is_result_better(original: Callable[..., bool], *arguments: Any, **options: Any) -> bool:
    """Replace asv's test, whose third argument holds one side's statistics and samples."""
    samples = arguments[2] and arguments[2][1]
    return samples.is_better if isinstance(samples, _Judged) else original(*arguments, **options)


def print_tables(conf: Any, args: Namespace, tables: list[Table], quick: bool) -> tuple[bool, bool]:
    """Print the table. Return whether any benchmark got slower, and whether any got faster."""
    hashes, repo = [results.commit_hash for results in tables[0].results], get_repo(conf)

    def print_table(shown: Callable[[str], bool]) -> Any:
        rows = [[r for t in tables for r in _rows(t, side) if shown(r[0])] for side in (0, 1)]
        if not all(rows):
            return False, False
        return Compare.print_table(
            conf,
            *hashes,
            # With --quick there is one round, which asv would judge by its ratio alone.
            factor=math.inf if quick else args.factor,
            split=args.split,
            resultset_1=rows[0],
            resultset_2=rows[1],
            only_changed=args.only_changed,
            sort=args.sort,
            use_stats=args.use_stats,
            commit_names={commit: repo.get_name_from_hash(commit) for commit in hashes},
        )

    hidden = _smaller_findings(tables) if args.only_changed and tables[0].benchmarks else set()
    print_table(lambda name: name not in hidden)
    if hidden:
        log.info(f"{count(len(hidden), 'smaller change')} left out. `asv compare` shows them all.")
    # asv counts a case that fails on one side as a change, so ask it only about other benchmarks.
    with contextlib.redirect_stdout(io.StringIO()):
        worse, better = print_table(lambda name: not case_of(name))
    verdicts = {c.verdict for table in tables if table.comparison for c in table.comparison.cases}
    return worse or "slower" in verdicts, better or "faster" in verdicts


def _smaller_findings(tables: Sequence[Table]) -> set[str]:
    """Return the benchmarks beyond the largest few findings in each direction."""
    cases = [case for table in tables if table.comparison for case in table.comparison.cases]
    names = [[benchmark_of(case.id) for case in own] for own in slower_and_faster(cases)]
    kept = {name for own in names for name in own[:_MOST_ROWS]}
    kept.update(benchmark_of(case.id) for case in cases if case.verdict == "failed")
    return {name for own in names for name in own} - kept


def _rows(table: Table, side: int) -> Iterator[tuple[Any, ...]]:
    results, better = table.results[side], ("slower", "faster")[side]
    cases = {c.id: c for c in table.comparison.cases} if table.comparison else {}
    names, stored = table.benchmarks or results.get_all_result_keys(), results.get_all_result_keys()
    # A paired benchmark of the user's is stored under two names, and shown under its own.
    paired = {n: paired_cases(n, results.get_result_params(n)) for n in names if n in stored}
    twins = {benchmark_of(case) for own in paired.values() for case in own}
    for name in (name for name in names if name not in twins):
        params, version = (table.benchmarks or {}).get(name, {}).get("params"), None
        value: Any = [math.nan] * math.prod(map(len, params or ()))
        statistics = samples = None
        if name in stored:
            params = results.get_result_params(name) if params is None else params
            value = results.get_result_value(name, params)
            statistics = results.get_result_stats(name, params)
            samples = results.get_result_samples(name, params)
            version = results.benchmark_version.get(name)
        if cases.keys() & (own := paired.get(name) or cases_of(name, params)):
            judged = [cases.get(case) for case in own]
            samples = [_Judged(case is not None and case.verdict == better) for case in judged]
            value = [_seconds(table, side, *each) for each in zip(judged, value, strict=True)]
            statistics = None
        machine = results.params["machine"]
        yield name, params or [], value, statistics, samples, version, machine, results.env_name


def _seconds(
    table: Table, side: int, case: CaseChange | None, stored: float | None
) -> float | None:
    if case and (ns := (case.cost.base, case.cost.head)[side]) is not None:
        return ns * 1e-9
    failed = case is not None and case.verdict == "failed" and stored is None
    # If this run did not time the case, hide any time that an earlier run stored.
    return math.nan if table.benchmarks and not failed else stored


def compare(invocation: Invocation, conf: Any, args: Namespace, original: Callable[[], Any]) -> Any:
    """Run `asv compare`. Results that are not ours are left to asv's ``original`` command."""
    try:
        pair = invocation.resolver.resolve_pair(args.revision1, args.revision2)
    except UnknownRefError:
        return original()  # asv also takes the hash of a result whose commit is gone.
    folder, named = invocation.results_dir, _environment_names(conf, args.env_spec)
    try:
        sides = [lookup.load(folder, target.id, args.machine) for target in pair]
        sides = [[s for s in side if not named or s.environment in named] for side in sides]
        best = lookup.best_pair(*sides) if all(sides) else None
    except DamagedFileError:
        raise
    except InputError as error:
        log.warning(f"{error} The marks below are asv's own, not dispatchbench's verdicts.")
        return original()
    if best is None:
        # Without a repository, the names may still be the hashes of stored results.
        if all(target.kind != "installed" for target in pair):
            invocation.resolver.check_comparable(*pair)
        return original()  # asv reports missing results itself.
    invocation.resolver.check_repository(*pair)
    base, head = best
    check_own_binaries(base, head, invocation.resolver.native_changes(*pair))
    comparison = compare_results(folder, base, head, (pair[0].name, pair[1].name))
    if factor := given_factor():
        cases = tuple(with_factor(case, factor) for case in comparison.cases)
        comparison = replace(comparison, cases=cases)
    for notice in comparison.notices:
        if notice.level == "warning":
            log.warning(str(notice))
    files = (get_filename(head.machine, invocation.remember(t), head.environment) for t in pair)
    table = Table([Results.load(str(folder / file)) for file in files], comparison)
    print_tables(conf, args, [table], head.notes.quick)
    return 0


def _environment_names(conf: Any, given: list[str] | None) -> list[str]:
    return [*given, *(env.name for env in get_environments(conf, given, False))] if given else []


def given_factor() -> float | None:
    """Parse the command line again, to distinguish ``--factor 1.1`` from asv's default of 1.1."""
    parser, subparsers = commands.make_argparser()
    for command in ("continuous", "compare"):
        subparsers.choices[command].set_defaults(factor=None)
    factor: float | None = parser.parse_args().factor
    if factor is not None and not 0 < factor < math.inf:
        raise InputError(f"`--factor {factor:g}` is not a ratio of two times, such as 1.05.")
    return factor
