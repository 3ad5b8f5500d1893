"""What holds for any two profiles, through the command itself, and how often noise misleads."""

import contextlib
import gzip
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.cli import main
from dispatchbench.profiles import noise
from dispatchbench.profiles.difference import Scale, difference, normalized
from dispatchbench.profiles.model import Profile, Reading
from dispatchbench.profiles.readers import folded
from dispatchbench.profiles.tree import call_tree

NAMES = [
    "a",
    "c d",
    "<m>",
    "g<[u8; 4]>",
    "0x1f (l.so)",
    "0x2e (l.so)",
    "C.f (x.py:1)",
    "f (x.py:2)",
]
NAMES += ["f (/p/x.py:1)", "f (/q/x.py:1)", "f (/q/r/x.py:1)"]
stacks = st.lists(st.sampled_from(NAMES), min_size=1, max_size=5).map(tuple)
counts = st.integers(1, 999) | st.integers(1, 999).map(lambda n: n / 70)
records = st.lists(st.tuples(stacks, counts), min_size=1, max_size=12)
profiles = st.dictionaries(stacks, st.integers(1, 999), min_size=1).map(Profile)
scales = st.sampled_from([[], ["--normalize"], ["--base-ns=977", "--head-ns=977"]])


def run(base, head, *flags):
    for name, content in (("base", base), ("head", head)):
        if not isinstance(content, bytes):
            content = "".join(f"{';'.join(stack)} {count}\n" for stack, count in content).encode()
        Path(name).write_bytes(content)
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return main(["diff", "base", "head", *flags]), out.getvalue()


def document(base, head, *flags):
    return json.loads(run(base, head, "--format=json", *flags)[1])


def changes(result):
    return {
        (frame["name"], measure): frame[f"head_{measure}"] - frame[f"base_{measure}"]
        for frame in result["frames"]
        for measure in ("self", "inclusive")
    }


@given(records, records, st.sampled_from([[], ["--hide=f"], ["--lines"], ["--exact"]]))
def test_totals_are_conserved(base, head, flags):
    result = document(base, head, *flags)
    for side, lines in (("base", base), ("head", head)):
        total = pytest.approx(sum(count for _, count in lines))
        assert result[f"{side}_total"] == total
        assert sum(frame[f"{side}_self"] for frame in result["frames"]) == total
        assert max(f[f"{side}_inclusive"] for f in result["frames"]) <= total.expected * (1 + 1e-9)


@given(records, scales)
def test_a_file_against_itself_is_all_zeros(lines, flags):
    assert set(changes(document(lines, lines[::-1], *flags)).values()) == {0}


@given(records, records)
def test_swapping_the_sides_negates(base, head):
    there, back = changes(document(base, head)), changes(document(head, base))
    assert there == {key: -change for key, change in back.items()}


@given(records, records, scales, st.randoms())
@pytest.mark.slow
def test_the_order_of_lines_does_not_matter(base, head, flags, rng):
    def everything(base, head):
        text = run(base, head, "--svg=svg", "--folded=both", *flags)
        return text, document(base, head, *flags), Path("svg").read_text(), Path("both").read_text()

    assert everything(base, head) == everything(*(rng.sample(s, len(s)) for s in (base, head)))


PIECES = [*'a; 1.-e\n\r#"[]()\0\xff{', 'process 1:"', "P1;T2", " 5\n", ":", "0x1", '{"a":', "L1"]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
files = st.binary() | texts.map(str.encode) | texts.map(lambda text: text.encode("utf-16"))


@given(files | files.map(gzip.compress) | files.map(b"\x1f\x8b".__add__), st.booleans())
def test_any_bytes_give_a_result_or_a_clean_error(content, as_record):
    status, out = run(content + b" 1\n" * as_record, b"a 1\n", "--svg=svg")
    assert (status, bool(out)) in ((0, True), (2, False))
    assert out.replace("\n", "").isprintable()
    if status == 0:
        ElementTree.parse("svg")


@given(profiles)
def test_writing_and_reading_loses_nothing(profile):
    assert folded.read(folded.dumps(profile).splitlines(), "f", str).profile == profile


@given(profiles, profiles, st.integers(1, 40))
def test_a_tree_that_is_cut_keeps_true_weights_and_knows_where_it_was_cut(base, head, most):
    waiting, seen = [((), call_tree(base, head, most))], 0
    while waiting:
        path, node = waiting.pop()
        seen += 1
        below = [
            {stack: w for stack, w in side.stacks.items() if stack[: len(path)] == path}
            for side in (base, head)
        ]
        assert node.inclusive == [sum(side.values()) for side in below]
        assert node.own == [side.get(path, 0) for side in below]
        callees = {stack[len(path)] for side in below for stack in side if stack != path}
        assert len(node.children) + node.cut == len(callees)
        waiting += (((*path, child.name), child) for child in node.children)
    assert seen <= most


@pytest.mark.parametrize(
    ("normalize", "length"), [(False, 1), (True, 1), (True, 0.2), (True, 0.02)]
)
@pytest.mark.slow
def test_two_samplings_of_one_program_seldom_have_a_finding_and_a_real_change_does(
    normalize, length
):
    rng = np.random.default_rng(0)
    rates = 5000 * rng.dirichlet(np.full(100, 0.5))

    def findings(added):
        sides = []
        for counts in (
            rng.poisson(length * rates),
            rng.poisson(rates + added * (np.arange(100) == 0)),
        ):
            profile = Profile({(f"f{i}",): int(n) for i, n in enumerate(counts) if n})
            sides.append([Reading("f", profile, profile.total)])
        rows = difference(*sides, normalized(*sides) if normalize else Scale("samples")).rows
        return [row.frame.name for row in rows if not row.within_noise("self")]

    assert sum(bool(findings(0)) for _ in range(200)) <= 10
    assert "f0" in findings(150 / length)


@pytest.mark.parametrize(("base", "head"), [(2, 2), (4, 4), (1, 3), (12, 6)])
def test_the_error_from_the_spread_covers_19_times_in_20(base, head):
    rng = np.random.default_rng(1)
    sides = [(list(rng.normal(size=base)), list(rng.normal(size=head))) for _ in range(2000)]
    covered = [abs(np.mean(b) - np.mean(h)) <= noise.spread_error(b, h) for b, h in sides]
    assert 0.94 <= np.mean(covered) < 0.999
