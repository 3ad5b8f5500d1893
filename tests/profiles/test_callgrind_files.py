"""Files in callgrind's format: other producers' names, recursion, and files that are cut short."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.base.errors import InputError
from dispatchbench.profiles.call_graph import inclusive_costs
from dispatchbench.profiles.reading import read

from .test_diff import changes, write

PYPROF = "event: ns : Nanoseconds\nevents: ns\n"
YAPPI = "version: 1\ncreator: yappi\ncmd:  job.py\n\nevents: Ticks\n"
CALLGRIND = "# callgrind format\ncreator: callgrind-3.19.0\nevents: Ir\n"
CACHEGRIND = "cmd: ./a.out\nevents: Ir Dr\nfl=a.c\nfn=f\n1 70 5\nfn=g\n2 30 5\n"


def function(name, own, calls=(), file="m.py", line=1):
    made = "".join(
        f"cfn={callee}\ncalls=1 1\n{line} {cost}\n" for callee, cost in dict(calls).items()
    )
    return f"fl={file}\nfn={name}\n{line} {own}\n{made}"


def inclusive(text):
    reading = read(*write(out=text))
    costs = {name.partition(" ")[0]: cost for (name,), cost in reading.inclusive.stacks.items()}
    return costs, reading.notices[-1].message


def test_a_quote_is_part_of_a_name_that_valgrind_did_not_write(diff):
    names = "<method 'pop' of 'list' objects>", "<method 'pop' of 'dict' objects>"

    def side(*costs):
        return PYPROF + "".join(
            function(n, c, file="~", line=0) for n, c in zip(names, costs, strict=True)
        )

    document, frames = diff(*write(base=side(50, 50), head=side(20, 80)))
    assert (document["unit"], changes(frames)) == ("nanoseconds", {names[0]: -30, names[1]: 30})


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [(PYPROF, "run:{}", "nanoseconds"), (YAPPI, "run m.py:{}", "microseconds")],
)
def test_functions_match_although_the_lines_in_their_names_shift(diff, header, name, unit):
    def side(costs):
        return header + "".join(function(name.format(n), c, line=n) for n, c in costs.items())

    document, frames = diff(*write(base=side({10: 5, 20: 70}), head=side({20: 5, 30: 90})))
    assert (document["unit"], document["warnings"]) == (unit, [])
    assert changes(frames) == {"run [line 20] (m.py)": 0, "run [line 30] (m.py)": 20}


def test_a_function_still_matches_when_it_gains_a_namesake(diff):
    head = function("run:10", 5, line=10) + function("run:50", 70, line=50)
    _, frames = diff(*write(base=PYPROF + function("run", 5, line=10), head=PYPROF + head))
    assert changes(frames) == {"run [line 10] (m.py)": 0, "run [line 50] (m.py)": 70}


def test_the_entry_of_a_cycle_is_exact_and_the_others_are_named_as_bounds():
    text = PYPROF + function("main", 500, {"even": 70}) + function("leaf", 10)
    text += function("even", 30, {"odd": 120}) + function("odd", 30, {"even": 60, "leaf": 10})
    costs, note = inclusive(text)
    assert costs == {"main": 570, "even": 70, "odd": 70, "leaf": 10}
    assert "upper bound for `odd`," in note


def test_valgrind_s_marks_keep_functions_that_call_each_other_exact():
    text = function("f", 10, {"g": 25}) + function("g", 30, {"f": 4, "f'2": 5}) + function("f'2", 5)
    costs, note = inclusive(f"{CALLGRIND}{text}totals: 45\n")
    assert (costs, "bound" in note) == ({"f": 35, "g": 39}, False)


def test_functions_that_become_one_frame_count_once(diff):
    text = function("main", 900, {"0x10": 30}) + function("0x10", 10, {"0x20": 20})
    text += function("0x20", 20) + function("f'2", 1)
    _, frames = diff(*write(out=f"{CALLGRIND}{text}totals: 931\n") * 2)
    assert frames["[unknown] (m.py)"]["head_inclusive"] == 30


@given(st.lists(st.tuples(st.text("abcde", min_size=1, max_size=6), st.integers(1, 9)), min_size=1))
def test_an_inclusive_cost_is_that_of_the_stacks_or_is_declared_a_bound(samples):
    own, calls, true = Counter(), Counter(), Counter()
    for letters, cost in samples:
        stack = ["main", *letters]
        own[stack[-1]] += cost
        true.update(dict.fromkeys(stack, cost))
        for pair in pairwise(stack):
            calls[pair] += cost
    found, bounded = inclusive_costs(own, calls)
    for name, cost in true.items():
        assert cost <= found[name] <= (own.total() if name in bounded else cost)


def test_a_long_chain_of_calls_needs_no_deep_recursion():
    calls = {(str(n), str(n + 1)): 7 for n in range(5000)}
    assert inclusive_costs({"5000": 7}, calls)[0]["0"] == 7


def test_a_whole_cachegrind_file_is_read():
    assert read(*write(out=CACHEGRIND + "summary: 100 10\n")).profile.total == 100


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CACHEGRIND, "cut short: cachegrind always ends a file with a `summary:` line"),
        (CACHEGRIND + "summary: 10", "does not add up"),
        (CALLGRIND + "summary: 90\n" + function("f", 9), "cut short: callgrind .* `totals:`"),
        (PYPROF + function("f", 9, {"g": 81}), "cut short: .*`g`"),
    ],
)
def test_a_file_that_was_cut_short_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(*write(out=text))


def test_a_file_that_may_have_been_filtered_gets_a_warning():
    warning = read(*write(out=YAPPI + function("f", 9, {"g": 81}))).notices[0]
    assert (warning.level, "cut short or filtered" in warning.message) == ("warning", True)
