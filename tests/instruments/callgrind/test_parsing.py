"""From callgrind's dumps to a count."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.instruments.callgrind import parsing
from dispatchbench.instruments.callgrind.counts import Count, Trace
from dispatchbench.instruments.callgrind.prices import ALLOCATION_PRICE
from dispatchbench.profiles.model import Profile


def dump(heap=300, mallocs=2):
    """`main` calls `loop`, which calls `add` through a stub, which calls `malloc`."""
    return f"""\
# callgrind format
positions: line
events: Ir

ob=(1) /usr/lib/libpython3.11.so.1.0
fl=(1) ceval.c
fn=(1) main
fn=(2) loop.part.0
fn=(10) (2)'(1)
12 5
+3 2
fi=(2) object.h
* 1
cob=(2) ???
fn=(3) 0x0000000004936718
cfn=(11) (3)'(2)'(1)
calls=1 0
-1 {41 + heap}

ob=(2)
fn=(11)
0 1

ob=(3) /site/torch/lib/libtorch.so
fn=(4) at::add(a, b) [clone .isra.0]
fn=(5) malloc
fn=(12) (4)'(3)'(2)'(1)
0 20
cob=(4) /lib/libc.so.6
cfn=(13) (5)'(4)'(3)'(2)'(1)
calls={mallocs} 0
0 {20 + heap}

ob=(4)
fn=(13)
0 20
fn=(6) _int_malloc
fn=(14) (6)'(5)'(4)'(3)'(2)'(1)
0 {heap}

totals: {49 + heap}
"""


def test_a_dump_becomes_stacks_from_the_loop_down():
    loop, add = "loop (libpython.so.1.0)", "at::add(a, b) (libtorch.so)"
    assert parsing.parse(dump()).stacks == {
        (loop,): 9,
        (loop, add): 20,
        (loop, add, "malloc (libc.so.6)"): 2 * ALLOCATION_PRICE,
    }


@given(st.integers(1, 10**6), st.integers(1, 50))
def test_the_heaps_state_counts_for_nothing_and_each_allocation_for_its_price(heap, mallocs):
    total = parsing.parse(dump(heap, mallocs)).total
    assert total == 29 + mallocs * ALLOCATION_PRICE


@pytest.mark.parametrize(
    ("caller", "cost"), [("PyObject_GetAttr", 0), ("PyObject_GetAttrString", 300)]
)
def test_a_miss_in_the_method_cache_counts_only_where_it_is_certain(caller, cost):
    names = {"at::add(a, b)": caller, "_int_malloc": "find_name_in_mro", "malloc": "_PyType_Lookup"}
    text = dump(heap=300)
    for old, new in names.items():
        text = text.replace(old, new)
    assert parsing.parse(text).total == 49 + cost


@pytest.mark.parametrize(("caller", "cost"), [("_PyType_Lookup", 0), ("PyObject_GetAttr", 300)])
def test_a_name_that_the_method_cache_lets_go_counts_for_nothing(caller, cost):
    text = dump(heap=300).replace("_int_malloc", "_Py_Dealloc").replace("malloc", caller)
    assert parsing.parse(text).total == 49 + cost


def test_how_far_a_set_is_probed_counts_for_nothing():
    text = dump().replace("_int_malloc", "compare").replace("malloc", "set_lookkey")
    further = text.replace("fn=(13)\n0 20", "fn=(13)\n0 120").replace("totals: 349", "totals: 449")
    assert parsing.parse(text).total == parsing.parse(further).total > 349


@pytest.mark.parametrize("text", ["", dump()[:-12], dump().replace("+3 2\n", "")])
def test_a_dump_that_does_not_add_up_is_refused(text):
    with pytest.raises(ValueError, match="does not add up"):
        parsing.parse(text)


def test_the_loop_is_taken_out_and_the_least_block_gives_the_profile():
    empty = Profile({("eval",): 50, ("eval", "mark"): 400})
    blocks = [Profile({**empty.stacks, ("eval",): 80, ("eval", "add"): n}) for n in (900, 700)]
    counted = Count.of(blocks, empty, 10, Trace(Profile({}), False))
    assert counted.blocks == (93, 73)
    assert counted.profile.stacks == {("timed_loop", "eval"): 3, ("timed_loop", "eval", "add"): 70}
