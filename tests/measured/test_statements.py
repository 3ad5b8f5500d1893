import sys

import pytest
import torch

from dispatchbench.measured.cases import trial as statement_trial
from dispatchbench.measured.errors import UserError
from dispatchbench.measured.sources.statements import StatementCase


@pytest.fixture
def loop_of(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.path", list(sys.path))
    threads = torch.get_num_threads()

    def make(code, setup=""):
        given = {"name": "s", "code": code, "setup": setup, "device": None, "folder": str(tmp_path)}
        case = StatementCase.of(given)
        return case, case.cold_loop()

    yield make
    torch.set_num_threads(threads)


def test_assignments_last_and_the_setup_s_functions_see_them(loop_of):
    _, loop = loop_of("n += 1; seen.append(read())", "n, seen = 0, []\ndef read(): return n")
    loop.elapsed_ns(2)
    loop.elapsed_ns(1)
    assert loop.function.__globals__["seen"] == [1, 2, 3]


def test_a_string_of_several_lines_is_not_indented(loop_of):
    _, loop = loop_of("text = '''a\nb'''", "text = None")
    loop.elapsed_ns(1)
    assert loop.function.__globals__["text"] == "a\nb"


def test_the_setup_reads_files_and_modules_where_it_was_typed(loop_of, tmp_path, monkeypatch):
    (tmp_path / "beside_the_user.py").write_text("NAME = 'data'")
    (tmp_path / "data").write_text("found")
    monkeypatch.chdir("/")
    setup = (
        "from beside_the_user import NAME; import pathlib; text = pathlib.Path(NAME).read_text()"
    )
    assert loop_of("pass", setup)[1].function.__globals__["text"] == "found"


@pytest.mark.parametrize(
    ("code", "setup", "message"),
    [
        ("pass", "a = 1\nb = c", r"line 2 of the setup \(b = c\) raised NameError"),
        ("pass", "raise SystemExit(3)", "line 1 of the setup .* SystemExit"),
        ("a = 1\nb = a / 0", "", r"line 2 of the statement \(b = a / 0\) raised ZeroDivision"),
        (
            "f()",
            "def f():\n    [].pop()",
            r"line 2 of the setup \(\[\].pop\(\)\) raised IndexError",
        ),
    ],
)
def test_an_error_gives_the_user_s_own_line(loop_of, code, setup, message):
    def run():
        case, loop = loop_of(code, setup)
        with case.locating_errors():
            loop.elapsed_ns(1)

    with pytest.raises(UserError, match=message):
        run()


@pytest.mark.parametrize(
    ("code", "drifts", "resized"),
    [
        ("items.append(1); clock[0] += 1000 + len(items)", True, ["items"]),
        ("items.append(1); clock[0] += 1000", False, ["items"]),
        ("state[0] += 1; clock[0] += 1000 + state[0]", True, []),
        ("items.append(1); clock[0] += 10**9", True, ["items"]),
        ("clock[0] += 10**9", False, []),
    ],
)
def test_drift_needs_a_changed_time_unless_the_call_is_too_slow_to_repeat(
    loop_of, monkeypatch, code, drifts, resized
):
    case, loop = loop_of(code, "items, state, clock = [], [0], [0]")
    loop._clock, loop._clock_ns = lambda: loop.function.__globals__["clock"][0], 0
    monkeypatch.setattr(statement_trial, "_AGING_S", 60)
    monkeypatch.setattr(statement_trial.drift.reference_loop("medium"), "ns_per_call", lambda n: 1)
    trial = statement_trial.try_out(case, loop, 60)
    assert (trial.drifts, list(trial.resized)) == (drifts, resized)
