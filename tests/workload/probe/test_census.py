import cProfile
import gc
import sys
import threading
import tracemalloc
import weakref

import pytest
import torch
import torch._dynamo
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from dispatchbench import scan
from dispatchbench.base.errors import InputError

from ...workloads import ByHand, Inherits, Logged, Passing, scanned, sites


class Chained(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs)


class ChainedTwice(Chained):
    @classmethod
    def __torch_function__(cls, *args, **kwargs):
        return super().__torch_function__(*args, **kwargs)


def route(cls, func, types, args=(), kwargs=None):
    return 0


class Renamed:
    __torch_function__ = classmethod(route)


class Static:
    @staticmethod
    def __torch_function__(func, types, args=(), kwargs=None):
        return 0


def test_the_counts_are_those_of_a_count_by_hand():
    a, wrapped, plain = torch.ones(2).as_subclass(Inherits), ByHand(torch.ones(2)), torch.ones(2)
    with scan(format=None) as done:
        first = sys._getframe().f_lineno
        for _ in range(7):
            torch.add(a, a)
            _ = a.shape, a.shape, plain.shape
        nn.functional.relu(a)
        torch.mm(a[None], a[:, None])
        _ = wrapped + wrapped, wrapped.shape
        with Passing():
            plain.neg()
    report = done.to_json()
    found = {(s["operation"], s["line"] - first): s["count"] for s in report["sites"]}
    assert found == {
        ("torch.add", 2): 7,
        ("Tensor.shape", 3): 14,
        ("torch.nn.functional.relu", 4): 1,
        ("Tensor.__getitem__", 5): 2,
        ("torch.mm", 5): 1,
        ("aten.add.Tensor", 6): 1,
        ("Tensor.neg", 8): 1,
    }
    assert {site["file"] for site in report["sites"]} == {__file__}
    assert [tuple(row.values()) for row in report["by_handler"]] == [
        ("__torch_function__", "tests.workloads.Inherits", False, 25),
        ("__torch_dispatch__", "tests.workloads.ByHand", False, 1),
        ("__torch_function__", "tests.workloads.Passing", True, 1),
    ]
    assert report["by_operation"][0] == {"operation": "Tensor.shape", "count": 14}
    assert report["by_line"][0] == {"file": __file__, "line": first + 3, "count": 14}
    assert report["entries"] == 27


@pytest.mark.parametrize("kind", [Chained, ChainedTwice, Renamed, Static])
def test_a_call_is_one_entry_however_the_hook_is_written(kind):
    x = torch.ones(2).as_subclass(kind) if issubclass(kind, torch.Tensor) else kind()
    report = scanned(lambda: [torch.neg(x) for _ in range(3)])
    assert sites(report) == {(kind.__name__, "torch.neg"): 3}


def test_a_mode_that_enters_itself_again_is_counted_again():
    class Decomposes(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is not torch.sub:
                return func(*args)
            with self:
                return torch.add(args[0], torch.neg(args[1]))

    x = torch.ones(2)
    with scan(format=None) as done, Decomposes():
        torch.sub(x, x)
    assert sites(done.to_json()) == {("Decomposes", f"torch.{n}"): 1 for n in ("sub", "add", "neg")}


def test_a_call_that_is_handed_on_is_charged_to_the_line_that_made_it():
    class Counts(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            with torch._C.DisableTorchFunction():
                return func(*args, **(kwargs or {}))

    x, mode = torch.ones(2).as_subclass(Inherits), Counts()
    with scan(format=None) as done, mode, Passing():
        _, line = torch.neg(x), sys._getframe().f_lineno
    negations = [s for s in done.to_json()["sites"] if "neg" in s["operation"]]
    assert [(s["file"], s["line"]) for s in negations] == [(__file__, line)] * 3


def test_threads_that_the_workload_starts_are_counted():
    x = torch.ones(2).as_subclass(Inherits)

    def work():
        threads = [threading.Thread(target=lambda: [-x for _ in range(500)]) for _ in range(3)]
        for step in ("start", "join"):
            for thread in threads:
                getattr(thread, step)()

    assert scanned(work)["entries"] == 1500


def train():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    optimizer = torch.optim.Adam(layer.parameters())
    with Logged() as mode:
        for _ in range(2):
            optimizer.zero_grad()
            layer(torch.randn(1, 2, 8).as_subclass(Inherits)).sum().backward()
            optimizer.step()
    return mode.seen, layer.linear1.weight.tolist()


@pytest.mark.parametrize("benchmark", [False, True])
def test_a_mode_sees_the_same_calls_and_the_results_are_the_same(
    benchmark, quick_replay, no_older_tensors
):
    expected = train(), torch.rand(1).item()
    with scan(format=None, benchmark=benchmark) as done:
        seen, weights = train()
    assert ((seen, weights), torch.rand(1).item()) == expected
    counts = {row["handler"]: row["count"] for row in done.to_json()["by_handler"]}
    assert counts["tests.workloads.Logged"] == len(seen)


def test_a_fast_path_is_still_taken(monkeypatch):
    """It asks whether any mode or override is about."""
    taken, fused = [], torch._transformer_encoder_layer_fwd
    monkeypatch.setattr(
        torch, "_transformer_encoder_layer_fwd", lambda *a: taken.append(1) or fused(*a)
    )
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    with torch.no_grad():
        assert scanned(lambda: layer(torch.ones(1, 2, 8)))["entries"] == 0
    assert taken == [1]


def test_compiling_is_left_alone_and_is_not_counted(monkeypatch):
    convert, met = torch._dynamo.convert_frame.ConvertFrame.__call__, []

    def spy(self, frame, *arguments, **options):
        met.append(frame.f_code.co_filename)
        return convert(self, frame, *arguments, **options)

    monkeypatch.setattr(torch._dynamo.convert_frame.ConvertFrame, "__call__", spy)
    compiled = torch.compile(lambda x: torch.cos(torch.sin(x)), backend="eager")
    report = scanned(lambda: [compiled(torch.ones(2)) for _ in range(3)])
    assert (met, report["entries"], report["warnings"]) == ([__file__], 0, [])


def test_the_workloads_own_profiler_works(no_older_tensors):
    with scan(format=None) as done, torch.profiler.profile() as theirs:
        torch.ones(2).as_subclass(Inherits).neg()
    assert "aten::neg" in {event.name for event in theirs.events()}
    report = done.to_json()
    assert ([n["code"] for n in report["notes"]], report["entries"]) == (
        ["torch-patterns-cut-short"],
        1,
    )


def test_the_workloads_own_cprofile_sees_every_call(no_older_tensors):
    def step():
        pass

    def work():
        profile = cProfile.Profile()
        profile.enable()
        for _ in range(20_000):
            step()
        profile.disable()
        assert [e.callcount for e in profile.getstats() if e.code is step.__code__] == [20_000]

    assert [note["code"] for note in scanned(work)["notes"]] == ["torch-patterns-cut-short"]


@pytest.mark.parametrize("made_before", [False, True])
def test_the_profiler_does_not_ask_a_handler_for_sizes(made_before, request):
    if not made_before:
        request.getfixturevalue("no_older_tensors")

    class Sized(torch.Tensor):
        @staticmethod
        def __new__(cls):
            return cls._make_wrapper_subclass(cls, (2,), dispatch_sizes_strides_policy="sizes")

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(torch.ones(2))

    seen, made = [], [Sized() for _ in range(made_before)]
    report = scanned(lambda: (made.pop() if made else Sized()).neg())
    assert (seen, report["entries"]) == ([torch.ops.aten.neg.default], 1)


def test_no_tensor_is_kept_alive():
    with scan(format=None, benchmark=True):
        x = torch.ones(2).as_subclass(Inherits)
        gone = weakref.ref(x + 1), weakref.ref(x)
        del x
        assert [each() for each in gone] == [None, None]


@pytest.mark.parametrize("benchmark", [False, True])
@pytest.mark.slow
def test_memory_does_not_grow_with_the_calls(benchmark, quick_replay):
    x = torch.ones(2).as_subclass(Inherits)

    def held_after(calls):
        for _ in range(calls):
            with Passing():
                _ = x + 1, x.shape
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with scan(format=None, benchmark=benchmark, torch_patterns=False):
        tracemalloc.start()
        try:
            few, many = held_after(500), held_after(2500)
        finally:
            tracemalloc.stop()
    # A pointer for each of the 8,000 further entries would be more.
    assert many - few < 60_000


def test_the_profiler_sees_a_bounded_stretch_of_a_loop_that_calls_no_python(no_older_tensors):
    x = torch.ones(2)
    with scan(format=None):
        assert torch.autograd._profiler_enabled()
        for _ in range(20_000):
            x.neg()
        assert not torch.autograd._profiler_enabled()


def test_no_window_opens_while_a_region_of_the_last_is_open(no_older_tensors):
    """torch would write to freed memory at the region's end."""
    model, seen = nn.Identity(), []
    model.forward = lambda: seen.append(torch.autograd._profiler_enabled())
    with scan(format=None):
        with torch.profiler.record_function("long"):
            for _ in range(20_000):
                pass
            model()
        model()
    assert seen == [False, True]


def test_a_trace_function_is_put_back_and_a_lost_census_is_told():
    def theirs(*event):
        return None

    before = sys.gettrace()
    sys.settrace(theirs)
    try:
        report = scanned(lambda: sys.settrace(None))
        assert sys.gettrace() is theirs
    finally:
        sys.settrace(before)
    assert [warning["code"] for warning in report["warnings"]] == ["census-cut-short"]


def test_an_exception_passes_through_and_the_report_is_printed(capsys):
    with pytest.raises(ZeroDivisionError), scan():
        _ = torch.ones(2).as_subclass(Inherits).neg(), 1 / 0
    out, err = capsys.readouterr()
    assert out == ""
    assert "1 handler call" in err
    assert "ZeroDivisionError" in err


def test_misuse_is_named():
    with pytest.raises(InputError, match="`html` is not a format"):
        scan(format="html")
    with pytest.raises(InputError, match="needs `benchmark=True`"):
        scan(rerun=print)
    with scan(format=None) as outer:
        with pytest.raises(InputError, match="already running"), scan():
            pass
        with pytest.raises(InputError, match="until the `with` block has ended"):
            outer.report()
