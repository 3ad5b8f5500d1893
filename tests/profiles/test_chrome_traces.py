"""Chrome traces: devices, events in any order, missing ends, and damaged files."""

import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.base.errors import InputError
from dispatchbench.profiles.reading import read

from .test_diff import write


def span(name, ts, dur, cat="cpu_op", pid=90, tid=90, **args):
    where = {"pid": pid, "tid": tid}
    return {"ph": "X", "cat": cat, "name": name, **where, "ts": ts, "dur": dur, "args": args}


def call(name, ts, dur, number=None, caller=None):
    return span(
        name, ts, dur, "python_function", **{"Python id": number, "Python parent id": caller}
    )


def label(pid, text):
    return {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": text}}


def named(pid, text):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": text}}


def marks(text):
    """Turn `Ba0 E5` into the begin of `a` at 0, and an end without a name at 5."""
    return [
        {"ph": word[0], "name": (name := word[1:].rstrip("0123456789"))}
        | {"ts": int(word[1 + len(name) :]), "pid": 90, "tid": 90}
        for word in text.split()
    ]


def result(events):
    reading = read(*write(trace=events if isinstance(events, str) else json.dumps(events)))
    stacks = {" ".join(stack): us for stack, us in reading.profile.stacks.items()}
    return stacks, {notice.code: notice.message for notice in reading.notices}


@pytest.mark.parametrize(
    ("pid", "description"),
    [
        (0, [label(90, "CPU"), label(0, "GPU 0")]),
        (17, [label(17, "MTIA 17")]),
        (3, [label(90, "CPU"), label(3, "Wafer")]),
        (3, [named(3, "/device:TPU:0")]),
        ("CUDA functions", []),
        (0, []),
        (90, [label(90, "CPU"), label(90, "GPU 90")]),
    ],
)
def test_a_device_is_left_out_whatever_its_categories(pid, description):
    on_device = [span("gemm", 5, 700, "new_kind", pid), span("gemm", 800, 9, "Kernel", pid)]
    stacks, notes = result([*on_device, span("mm", 0, 40), *description])
    assert (stacks, list(notes)) == ({"mm": 40}, ["gpu-events"])
    assert "2 events that ran on a device, such as `gemm`" in notes["gpu-events"]


@pytest.mark.parametrize(
    "events",
    [
        [span("a", 0, 4), span("b", 0, 6, "new_kind", pid=2), label(2, "CPU")],
        [span("a", 0, 4), span("b", 0, 6, "loading", pid=2), named(2, "loader")],
        [span("a", 0, 4), span("b", 0, 6, "cuda_runtime", pid=2, stream=7)],
        [span("a", 0, 4, "v8"), span("b", 0, 6, "gpu", pid=2), named(2, "GPU Process")],
        [span("a", 0, 4, "v8"), span("b", 0, 6, "kernel", pid=2), label(2, "RFC 2616")],
    ],
)
def test_every_process_of_the_host_counts(events):
    stacks, notes = result(events)
    assert (stacks, list(notes)) == ({"a": 4, "b": 6}, ["several-threads"])


def test_a_thread_s_id_may_be_a_number_or_a_string():
    assert result([span("a", 0, 9, tid="90"), span("b", 2, 4)]) == ({"a": 5, "a b": 4}, {})


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([span("gemm", 0, 9, "kernel", stream=7)], "ran on a device.*ProfilerActivity.CPU"),
        ({"traceEvents": [], "samples": [{"sf": 1}]}, "Samples in a Chrome trace are not read"),
    ],
)
def test_a_trace_with_no_time_on_the_host_is_refused_with_the_cause(events, words):
    with pytest.raises(InputError, match=words):
        result(events)


def test_a_range_that_overlaps_calls_loses_no_time():
    events = [call("enter", 0, 10), span("range", 5, 20, "user_annotation"), call("exit", 20, 10)]
    stacks = {"enter": 5, "enter range": 5, "range": 10, "range exit": 5, "exit": 5}
    assert result(events) == (stacks, {})


@pytest.mark.parametrize("numbered", [True, False])
def test_a_call_whose_return_was_missed_ends_with_its_caller(numbered):
    rows = [("main", 0, 900, 1, None), ("step", 10, 50, 2, 1), ("ext", 20, 880, 3, 2)]
    rows += [("inner", 30, 870, 4, 3), ("later", 100, 70, 5, 1)]
    stacks, notes = result([call(*row[: 5 if numbered else 3]) for row in reversed(rows)])
    assert stacks == {
        "main": 780,
        "main step": 10,
        "main step ext": 10,
        "main step ext inner": 30,
        "main later": 70,
    }
    assert "shortened 2 events" in notes["shortened-events"]


def test_numbers_tell_the_caller_of_two_calls_that_start_together():
    assert result([call("ext", 0, 900, 2, 1), call("step", 0, 50, 1)])[0] == {"step ext": 50}


def test_a_numbered_call_is_not_shortened_by_one_that_is_not_its_caller():
    stacks, notes = result([call("wait", 0, 50, 1), call("work", 10, 90, 2)])
    assert (sum(stacks.values()), notes) == (100, {})


def test_a_rounded_time_does_not_make_a_call_the_callee_of_the_one_before():
    stacks, notes = result([call("a", 1.7e15, 10.2), call("b", 1.7e15 + 10, 500)])
    assert (stacks["b"], notes) == (pytest.approx(500, abs=0.25), {})


def test_times_since_1970_keep_their_nanoseconds():
    text = json.dumps([span("a", "START.100", 0.8), span("b", "START.400", 0.5)])
    text = re.sub(r'"START(.\d+)"', r"1700000000000000\1", text)
    assert result(text) == ({"a": 0.3, "a b": 0.5}, {})


@given(st.integers())
def test_the_order_of_begins_and_ends_in_the_file_does_not_matter(seed):
    events = marks("Ba0 Bb0 Eb4 Bc4 Bz6 Ez6 Ba7 Ea8 Ec9 Ea12 Bd12 Ed20")
    random.Random(seed).shuffle(events)
    assert result(events) == ({"a b": 4, "a c": 4, "a c a": 1, "a": 3, "d": 8}, {})


@pytest.mark.parametrize(
    ("text", "stacks", "note"),
    [
        ("Ba0 Bb1 Ba2 E3 E4 Ea5", {"a": 2, "a b": 2, "a b a": 1}, None),
        ("Ba0 Eother5", {"a": 5}, None),
        ("Ba0 Bb2 Ea5 Bc6 Ec90", {"a": 2, "a b": 3, "c": 84}, "events-without-end"),
        ("Ba0 Bb1 Ba2 Eb3 Ea9", {"a": 7, "a b": 1, "a b a": 1}, "events-without-end"),
        ("Ba0 Bb2 Eb5", {"a": 2, "a b": 3}, "events-without-end"),
        ("Ba0 Bb2 Ea5 Eb90", {"a": 2, "a b": 3}, "shortened-events"),
        ("Ba0 Eother2 Ea5", {"a": 5}, "events-without-begin"),
        ("E1 Ba2 Ea5", {"a": 3}, "events-without-begin"),
    ],
)
def test_begins_and_ends_that_do_not_pair_up_are_accounted_for(text, stacks, note):
    found, notes = result(marks(text))
    assert (found, list(notes)) == (stacks, [note] if note else [])


@pytest.mark.parametrize(
    ("event", "note"),
    [
        (span("x", 1, -1), "events-without-duration"),
        ({"ph": "X", "name": "x", "pid": 90, "tid": 90}, "events-without-duration"),
        ({"ph": "b", "name": "x", "id": 1}, "unread-events"),
        (span("x", 0, 99, "Trace", pid="Spans"), "profiler-events"),
    ],
)
def test_an_event_that_is_left_out_is_named_in_a_note(event, note):
    stacks, notes = result([span("a", 0, 5), event])
    assert (stacks, list(notes), "such as `x`" in notes[note]) == ({"a": 5}, [note], True)


def test_a_frame_that_a_speedscope_file_leaves_open_gets_a_note():
    events = [
        {"type": t, "frame": f, "at": at} for t, f, at in (("O", 0, 0), ("O", 1, 2), ("C", 1, 5))
    ]
    shared = {"frames": [{"name": "a"}, {"name": "b"}]}
    stacks, notes = result({"shared": shared, "profiles": [{"type": "evented", "events": events}]})
    assert (stacks, list(notes)) == ({"a": 2, "a b": 3}, ["events-without-end"])


@pytest.mark.parametrize("ending", ["", ",", " ,\n\n"])
def test_a_list_of_events_needs_no_closing_bracket(ending):
    stacks, notes = result(json.dumps(marks("Ba0 Ea5"))[:-1] + ending)
    assert (stacks, list(notes)) == ({"a": 5}, ["open-trace"])


@pytest.mark.parametrize("document", [marks("Ba0 Ea5"), {"traceEvents": marks("Ba0 Ea5")}])
def test_a_trace_that_ends_inside_an_event_is_refused(document):
    with pytest.raises(InputError, match="cut short"):
        result(json.dumps(document)[:-9])


@pytest.mark.parametrize("name", ['load "train"', '"', 'a", b', r"C:\data"])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_name_that_torch_did_not_escape_is_given_as_the_cause(name, indent):
    text = json.dumps({"traceEvents": [span("a", 0, 9), span("NAME", 1, 5)]}, indent=indent)
    with pytest.raises(InputError, match="torch does not escape") as raised:
        result(text.replace("NAME", name))
    assert f"`{name}`" in str(raised.value)


def test_other_damage_is_not_blamed_on_a_name():
    with pytest.raises(InputError, match="is damaged JSON: "):
        result(json.dumps([span("a", 0, 9)]).replace('"dur":', '"dur"'))
