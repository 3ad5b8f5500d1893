"""Which frames are the same in two recordings, and how long names are shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.profiles.alignment import aligned
from dispatchbench.profiles.matching import stable_name
from dispatchbench.profiles.model import Profile
from dispatchbench.render.names import shortened


def matched(*sides):
    """Each side is a list of frames. They come back in order, under their matched names."""
    profiles = [
        Profile.of(((stable_name(frame),), 2**n) for n, frame in enumerate(side)) for side in sides
    ]
    return [
        [next(s[0] for s, w in run.stacks.items() if w & 2**n) for n in range(len(side))]
        for run, side in zip(aligned(profiles)[0], sides, strict=True)
    ]


@pytest.mark.parametrize(
    ("base", "head"),
    [
        ("f (a.py:1)", "f (a.py)"),
        ("f (a.py:-1)", "f (a.py:20)"),
        ("Main.run:12", "Main.run:14"),
        ("0x7f01 (libc.so.6)", "0x7f99 (/lib/x86_64-linux-gnu/libc.so.6)"),
        ("0xffff01_[k]", "0xffff99_[k]"),
        ("memcpy+0x1a", "memcpy+0x2b"),
        ("[libm.so <7f01>]", "[libm.so <7f99>]"),
        ("Foo$$Lambda/0x0000000801.run", "Foo$$Lambda/0x0000000899.run"),
        ("thread (12): MainThread", "thread (0x7F99): MainThread"),
        ('process 1:"/a/bin/python x.py"', 'process 2:"/b/bin/python x.py"'),
        ("python-12/13", "python-?/99"),
        ("python-123", "python-98765"),
        ('process 1:"python /w1/a.py pipe_handle=7"', 'process 2:"python /w2/a.py pipe_handle=9"'),
        ("g (libpython3.11.so.1.0)", "g (libpython3.12.so.1.0)"),
        ("g (_C.cpython-311-x86_64.so)", "g (_C.cpython-312-x86_64.so)"),
        ("core::fmt::write::h0123456789abcdef", "core::fmt::write::hfedcba9876543210"),
        ("f (json/x.py:1)", r"f (C:\Python311\Lib\json\x.py:2)"),
        ("[main tid=12]", "[main tid=99]"),
        ("f (/a/lib/python3.11/site-packages/torch/x.py:1)", "f (torch/x.py:2)"),
        ("f (/usr/lib/python3/dist-packages/p/x.py:1)", r"f (C:\v\Lib\site-packages\p\x.py:2)"),
        ("f (/usr/lib/python3.11/json/x.py:1)", "f (/opt/lib/python3.13t/json/x.py:2)"),
        ("f (/home/a/base/torch/x.py:1)", "f (/srv/head (2)/torch/x.py:2)"),
        ("f (/home/a/base/torch/x.py:1)", "f (torch/x.py:2)"),
        ("f (/tmp/base/bench.py:1)", "f (/tmp/head/bench.py:2)"),
        ("hook (torch/x.py:1)", "Tensor.hook (torch/x.py:2)"),
    ],
)
def test_one_function_matches(base, head):
    ours, theirs = matched([base], [head])
    assert ours == theirs == matched([head], [base])[0]


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (
            ["f (a.py:1)", "0x1 (a.so)", "f1", "stage:1"],
            ["f (b.py:1)", "0x1 (b.so)", "f2", "stage:2"],
        ),
        (["f(int) (a.so)", "g<1>", "worker-1"], ["f(char) (a.so)", "g<2>", "worker-2"]),
        (["A.f (a.py:1)"], ["B.f (a.py:1)"]),
        (["f (a.py:1)", "A.g (a.py:2)"], ["A.f (a.py:1)"]),
        (["f (p/utils.py:1)"], ["f (q/utils.py:1)"]),
        (["f (/v/site-packages/p/utils.py:1)"], ["f (/v/site-packages/q/utils.py:1)"]),
        (["f (/x/p/__init__.py:1)"], ["f (/x/q/__init__.py:1)"]),
        (["m (/app/m.py:1)", "f (/app/p/u.py:1)"], ["n (/app/m.py:1)", "f (/app/q/u.py:1)"]),
        (["f (u.py:1)"], ["f (/x/p/u.py:1)", "f (/x/q/u.py:1)"]),
        (
            ['process 1:"python a.py"', "thread (1): io"],
            ['process 1:"python b.py"', "thread (1): ui"],
        ),
    ],
)
def test_different_functions_stay_apart(base, head):
    ours, theirs = matched(base, head)
    assert len({*ours, *theirs}) == len(base) + len(head)


@pytest.mark.parametrize(
    "frames",
    [
        ["run (/p1/Lib/util.py:1)", "run (/p2/Lib/util.py:1)"],
        ["GET 10.0.0.1:80", "GET 10.0.0.1:443"],
        ["resnet-1024", "resnet-2048"],
    ],
)
def test_frames_that_both_sides_have_stay_apart(frames):
    assert len(set(matched(frames, frames)[0])) == 2


def test_thousands_of_namesakes_match():
    sides = [Profile({(f"f (/{r}/d{n}/__init__.py)",): n for n in range(3000)}) for r in "ab"]
    ours, theirs = aligned(sides)[0]
    assert (ours, len(ours.stacks)) == (theirs, 3000)


def test_namesakes_each_find_their_own_file_in_any_number_of_folders():
    sides = [[f"f (/{root}/p/u.py:1)", f"f (/{root}/q/u.py:1)"] for root in "abc"]
    assert matched(*sides) == [["f (p/u.py)", "f (q/u.py)"]] * 3


def test_methods_that_an_old_recording_cannot_tell_apart_are_added_up_and_it_is_said():
    old, new = Profile({("f (a.py)",): 5}), Profile({("A.f (a.py)",): 2, ("B.f (a.py)",): 3})
    runs, (notice,) = aligned([old, new])
    assert (runs, notice.level) == ([old, old], "warning")


def test_a_new_method_is_not_taken_for_a_function_that_is_still_there():
    assert matched(["f (a.py)"], ["f (a.py)", "A.f (a.py)"])[1] == ["f (a.py)", "A.f (a.py)"]


def test_lines_can_be_kept_while_the_rest_matches():
    assert stable_name("f (/v/site-packages/p/x.py:7)", lines=True) == "f (p/x.py:7)"


def kernel(name):
    arguments = "at::Tensor (at::Tensor const&, c10::Scalar const&), " * 5
    pointer = f"c10::Pointer<{arguments}&at::(anonymous namespace)::{name}>"
    return f"c10::impl::wrap<{pointer}>::call(int) (t.so)"


def test_long_names_lose_their_arguments_and_show_where_they_differ():
    alone, add, mul = (
        f"std::operator<< <{'x' * 200}>(int) (u.so)",
        *map(kernel, ("cpu_add", "cpu_mul")),
    )
    short = shortened([alone, add, mul, "f<int>(char)"])
    assert short[alone] == "std::operator<< <...>(...) (u.so)"
    assert short[add].startswith("c10::impl::wrap<...>::call(...) (t.so) [cpu_add")
    assert "[cpu_mul" in short[mul]
    assert short["f<int>(char)"] == "f<int>(char)"


@given(st.lists(st.lists(st.sampled_from(["<", ">", "(", ")", " ", "a", "b" * 60])).map("".join)))
def test_short_names_are_short_and_distinct(names):
    short = shortened(names)
    assert len(set(short.values())) == len(set(names))
    assert all(len(name) <= 150 for name in short.values())
