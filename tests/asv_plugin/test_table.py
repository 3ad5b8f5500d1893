"""asv's own table, printed by real asv from chosen times."""

import json
from argparse import Namespace

import pytest
from asv.config import Config
from asv.results import Results

from dispatchbench.asv_plugin import table
from dispatchbench.base.case_id import benchmark_of
from validation.stored_results import store
from validation.torch_repo import commit, git, write
from validation.workspace import flagged

from ..builders import case_change, comparison, provenance

SLOWER, FASTER = ([f"{call}{n}/sub/cpu" for n in range(11)] for call in ("add", "mul"))
BROKEN = "relu/sub/cpu"


@pytest.fixture
def printed(tmp_path, capsys):
    """Print the table of cases whose changes grow with their numbers."""
    git(tmp_path, "init", "-q", "-b", "main")
    deltas = {case: 1000 + 100 * n for n, case in enumerate(SLOWER)}
    deltas |= {case: -1000 - 100 * n for n, case in enumerate(FASTER)}
    results = []
    for side, changed in (("base", False), ("head", True)):
        write(tmp_path / side, "")
        commit(tmp_path, side)
        times = {case: [[4000 + delta * changed]] for case, delta in deltas.items()}
        times[BROKEN] = [] if changed else [[4000]]
        origin = provenance(side, id=git(tmp_path, "rev-parse", side).strip())
        file = store(tmp_path / "results", origin, times)
        only_for_asv = {"requirements": {}, "python": origin.python}
        file.write_text(json.dumps(json.loads(file.read_text()) | only_for_asv))
        results.append(Results.load(str(file)))
    cases = [
        case_change(case, "slower" if delta > 0 else "faster", 4000, 4000 + delta, delta)
        for case, delta in deltas.items()
    ]
    cases.append(case_change(BROKEN, "failed", errors={"head": "ValueError"}))
    conf = Config.from_json({"repo": str(tmp_path), "results_dir": "results", "dvcs": "git"})
    benchmarks = {benchmark_of(case.id): {"params": []} for case in cases}
    (tmp_path / "results" / "benchmarks.json").write_text('{"version": 2}')

    def run(continuous):
        args = Namespace(factor=1.1, split=False, only_changed=True, sort="name", use_stats=False)
        shown = table.Table(results, comparison(cases), benchmarks if continuous else None)
        assert table.print_tables(conf, args, [shown], quick=False) == (True, True)
        return capsys.readouterr().out

    return run


def test_continuous_shows_the_8_largest_changes_in_each_direction_and_every_failure(printed):
    out = printed(continuous=True)
    assert flagged(out) == dict.fromkeys(SLOWER[3:], "+") | dict.fromkeys(FASTER[3:], "-")
    assert BROKEN in out


def test_compare_shows_every_change(printed):
    out = printed(continuous=False)
    assert flagged(out) == dict.fromkeys(SLOWER, "+") | dict.fromkeys(FASTER, "-")
