"""A repository's own tests and benchmarks as cases, through real pytest and real asv."""

import json
import shutil
import sys
import textwrap

import pytest

import dispatchbench
from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT

from ..reports import codes

pytestmark = pytest.mark.usefixtures("stub_torch")
LIBRARY = """\
import functools
import torch

FAST = False

@functools.lru_cache(maxsize=64)
def plan(size):
    return sum(range(3000))

def label(rows):
    for row in rows:
        if "label" not in row:
            row["label"] = bool(range(1))

def convert(size):
    return size

def guarded(size):
    return size if FAST else size + 0
"""
SLOW = "    sum(range(5000))\n"
CONVERT = "def convert(size):\n", "def convert(size):\n" + SLOW
TESTS = """\
import os, pathlib, socket, time, unittest
from unittest import mock
import pytest
import lib

@pytest.fixture
def rows():
    return [{} for _ in range(20)]

def test_crashes_convert():
    os.abort()

def test_fails_convert():
    assert lib.convert(1) == 2

@pytest.mark.skip(reason="no GPU")
def test_skipped_convert():
    lib.convert(1)

def test_downloads_convert():
    socket.getaddrinfo("weights.invalid", 443)

def test_mock_convert():
    lib.convert(mock.Mock()())

def test_every_size():
    for size in range(16):
        assert lib.plan(size) > 0

def test_label(rows):
    lib.label(rows)
    assert rows[0]["label"]

def test_patched(monkeypatch):
    monkeypatch.setattr(lib, "FAST", True)
    pathlib.Path(__file__).with_name("written.txt").write_text("by a test")
    lib.guarded(1)

class TestConvert(unittest.TestCase):
    def setUp(self):
        self.size = 3

    def test_convert(self):
        time.sleep(0.001)
        self.assertEqual(lib.convert(self.size), 3)
"""
CONFIGURATION = """\
[pytest]
addopts = -n auto --cov lib --strict-markers --strict-config
filterwarnings = error
timeout = 5
"""
BENCHMARKS = {
    "test_speed.py": """
        import pytest, lib

        @pytest.mark.parametrize("size", [2, 64])
        def test_fixture(benchmark, size):
            assert benchmark(lib.convert, size=size) == size

        @pytest.mark.benchmark
        def test_marked():
            lib.convert(1)

        def test_pedantic(benchmark):
            benchmark.pedantic(lambda row: lib.convert(row.pop()), setup=lambda: (([1],), {}))
        """,
    "asv_style.py": """
        import lib

        class Convert:
            params = [2, 64]

            def setup(self, size):
                self.sizes = [size]

            def time_convert(self, size):
                lib.convert(self.sizes.pop())
        """,
    "script.py": """
        import timeit, lib

        print(timeit.timeit("lib.convert(n)", "n = 2", globals={"lib": lib}, number=10**9))
        """,
}


def make(repo, files=()):
    repo.mkdir()
    git(repo, "init", "-q", "-b", "main")
    given = {"lib/__init__.py": LIBRARY, "tests/test_lib.py": TESTS, "pytest.ini": CONFIGURATION}
    given["tests/conftest.py"] = "def pytest_configure_node(node): pass\n"
    given |= {f"benchmarks/{name}": textwrap.dedent(text) for name, text in BENCHMARKS.items()}
    for name, text in {**given, **dict(files)}.items():
        write(repo / name, text)
    commit(repo, "base")
    return repo


def edit(file, *replacements):
    text = file.read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(made := make(tmp_path / "my repo"))
    return made


@pytest.fixture
def compare(cli):
    def run(*flags):
        status, out, err = cli("compare", "main", "WORKTREE", "--format=json", *flags)
        assert out, err
        return status, json.loads(out)

    return run


def by_statement(document):
    return {
        case.get("statement", case["id"]).partition("\n")[0]: case for case in document["cases"]
    }


def test_with_no_flag_the_tests_reach_each_change_and_leave_the_checkout_alone(repo, compare, cli):
    changes = "maxsize=64", "maxsize=4", "bool(range(1))", "bool(sum(range(500)))", *CONVERT
    edit(
        repo / "lib" / "__init__.py", *changes, "size if FAST", "size + 0 * sum(range(900)) if FAST"
    )
    status, document = compare("--no-profile", "--out=../run")
    cases = by_statement(document)
    wanted = {
        "for size in range(16):",
        "lib.label(rows)",
        "lib.convert(self.size)",
        "lib.guarded(1)",
    }
    assert (status, {name for name in cases if cases[name]["verdict"] == "slower"}) == (1, wanted)
    assert all(change["cases"] for change in document["changes"])
    assert not any(case["id"].endswith("/tensor/cpu") for case in document["cases"])

    convert = cases["lib.convert(self.size)"]
    assert convert["origin"] == "tests/test_lib.py::TestConvert::test_convert"
    assert convert["base_ns"] < 100_000, "the test's sleep was timed"
    assert convert["retained_bytes"]["verdict"] == "unchanged"
    reasons = {p["origin"].split("_")[-2]: p["reason"] for p in document["head"]["passed_over"]}
    expected = {"crashes": "signal 6", "fails": "AssertionError", "skipped": "no GPU"}
    for name, words in {**expected, "downloads": "the network", "mock": "a mock"}.items():
        assert words in reasons[name]
    assert git(repo, "status", "--porcelain", "--ignored").split() == ["M", "lib/__init__.py"]

    summary = cli("report", "../run/report.json")[1]
    assert "`lib.convert(self.size)  # TestConvert::test_convert` | slower" in summary
    assert f"`{convert['id']}` | `{convert['origin']}`" in summary


def test_an_id_serves_a_filter_a_recording_and_a_bisection(repo, compare, cli):
    listed = cli("list", "--target=main", "--from=tests/test_lib.py::TestConvert", "--format=json")
    (case,) = (each["id"] for each in json.loads(listed[1])["cases"])
    edit(repo / "lib" / "__init__.py", *CONVERT)
    status, document = compare("-b", case, "--quick")
    (slower,) = document["cases"]
    assert (status, slower["id"], slower["frames"][0]["name"]) == (
        1,
        case,
        "convert (lib/__init__.py)",
    )
    assert slower["frames"][0]["lines"][0]["text"] == SLOW.strip()

    assert cli("record", case, "--target=WORKTREE", "--quick", "-o", "../head.folded")[0] == 0
    assert "convert (lib/__init__.py" in (repo.parent / "head.folded").read_text()

    git(repo, "stash", "-q")
    write(repo / "notes.txt", "before")
    commit(repo, "before")
    git(repo, "stash", "pop", "-q")
    commit(repo, "guilty")
    write(repo / "notes.txt", "after")
    commit(repo, "after")
    _, out, _ = cli("bisect", "base", "after", "-b", case, "--format=json")
    assert json.loads(out)["commit"] == git(repo, "rev-parse", "guilty").strip()


def test_a_test_that_the_commit_edits_or_adds_does_the_same_work_on_both_sides(
    tmp_path, compare, monkeypatch
):
    library = (
        "import torch\n\ndef total(n):\n    return sum(range(n)) > 0\n\ndef new(n):\n    return n\n"
    )
    test = "from lib import total\nSIZE = 100\n\ndef test_total():\n    assert total(SIZE)\n"
    files = {"lib/__init__.py": library, "tests/test_lib.py": test}
    monkeypatch.chdir(repo := make(tmp_path / "repo", files))
    edit(repo / "lib" / "__init__.py", "> 0", ">= 1", "return n", "return n + 0 * sum(range(5000))")
    edit(repo / "tests" / "test_lib.py", "100", "5000")
    write(repo / "lib" / "tests" / "__init__.py", "")
    write(
        repo / "lib" / "tests" / "test_new.py", "from .. import new\ndef test_new():\n    new(1)\n"
    )
    cases = by_statement(compare("--no-profile", "--quick")[1])
    assert cases["new(1)"]["verdict"] == "slower"
    assert cases["total(SIZE)"]["head_ns"] < 5 * cases["total(SIZE)"]["base_ns"]


def test_a_change_that_no_test_measures_is_unproven(repo, compare, monkeypatch):
    slow = "def test_long():\n    lib.plan.__wrapped__(1), sum(range(3_000_000))\n"
    write(repo / "tests" / "test_lib.py", f"import lib\n{slow}")
    commit(repo, "long")
    edit(repo / "lib" / "__init__.py", "3000", "3001")
    status, document = compare("--no-profile", "--quick")
    assert (status, [case["id"] for case in document["cases"]]) == (4, ["add/tensor/cpu"])
    assert "under 2% of its time" in document["head"]["passed_over"][0]["reason"]

    document = compare("--no-profile", "--quick", "--no-tests")[1]
    assert (document["head"]["passed_over"], "--no-tests" in document["commands"][0]) == ([], True)


def test_a_test_that_hangs_only_on_the_head_makes_the_run_unproven(repo, compare):
    test = (
        "import lib\ndef test_small():\n    lib.convert(1)\ndef test_large():\n    lib.convert(9)\n"
    )
    write(repo / "tests" / "test_lib.py", test)
    commit(repo, "two")
    hang = "    while size > 1:\n        __import__('importlib.util').util.find_spec('missing')\n"
    edit(repo / "lib" / "__init__.py", CONVERT[0], CONVERT[0] + hang)
    status, document = compare("--no-profile", "--quick", "--margin=5000ns")
    assert status != 0
    assert "slow-test" in codes(document)
    assert document["head"]["passed_over"][0]["reason"] == "it did not finish in 5 s"


def test_without_pytest_the_run_says_how_to_install_it(repo, compare, stub_site, monkeypatch, cli):
    write(
        hidden := repo.parent / "hidden" / "pytest.py", "raise ModuleNotFoundError(name='pytest')"
    )
    monkeypatch.setenv("PYTHONPATH", f"{stub_site}:{hidden.parent}")
    edit(repo / "lib" / "__init__.py", *CONVERT)
    status, document = compare("--no-profile", "--quick")
    (warning,) = (each for each in document["warnings"] if each["code"] == "no-pytest")
    assert (status, f"{sys.executable} -m pip install pytest" in warning["remedy"]) == (4, True)


def test_benchmarks_of_every_style_get_paired_verdicts(repo):
    edit(repo / "lib" / "__init__.py", *CONVERT)
    result = dispatchbench.compare("main", "WORKTREE", from_=repo / "benchmarks", profile=False)
    assert {case.origin.removeprefix("benchmarks/"): case.verdict for case in result.cases} == {
        **{f"asv_style.py::asv_style.Convert.time_convert({n})": "slower" for n in (2, 64)},
        **{f"test_speed.py::test_fixture[{n}]": "slower" for n in (2, 64)},
        "test_speed.py::test_marked": "slower",
        "test_speed.py::test_pedantic": "slower",
        "script.py": "slower",
    }


def test_run_and_instruction_counts_take_a_benchmark_too(repo, cli, compare):
    source = "--from=benchmarks/test_speed.py::test_fixture"
    status, out, err = cli("run", "--target=main", source, "--quick", "--format=json")
    assert (status, [case["ns"] > 0 for case in json.loads(out)["cases"]]) == (0, [True] * 2), err
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed, so counting a benchmark is NOT tested")
    edit(repo / "lib" / "__init__.py", *CONVERT)
    status, document = compare(f"{source}[2]", "--instrument=instructions", "--quick")
    assert (status, [case["verdict"] for case in document["cases"]]) == (1, ["slower"])


def test_a_benchmark_that_the_head_breaks_fails_even_from_outside_the_checkout(repo, compare):
    outside = shutil.copytree(repo / "benchmarks", repo.parent / "mine")
    edit(repo / "lib" / "__init__.py", CONVERT[0], CONVERT[0] + "    raise ValueError('broken')\n")
    status, document = compare(f"--from={outside}", "--from=tests/test_lib.py::TestConvert")
    assert (status, [case["verdict"] for case in document["cases"]]) == (3, ["failed"] * 7)
    assert {file.name for file in outside.iterdir()} == set(BENCHMARKS)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("nowhere.py", "does not exist"),
        ("lib/__init__.py", "has no pytest test or benchmark"),
        ("tests/test_lib.py::test_nothing", "No test or benchmark was found"),
        ("tests/test_lib.py::test_skipped_convert", "it was skipped: no GPU"),
    ],
)
def test_a_source_with_nothing_to_time_is_refused_with_the_cause(repo, cli, source, words):
    status, out, err = cli("compare", "main", "WORKTREE", "--from", source)
    assert (status, out, words in err) == (2, "", True)


def test_asv_continuous_pairs_tests_and_time_benchmarks_and_stores_them(repo, on_stub, tmp_path):
    user = on_stub(tmp_path / "home")
    user.run("dispatchbench", "init", cwd=repo)
    suite = shutil.copytree(PROJECT / "benchmarks", repo / "suite")
    shutil.copy(repo / "benchmarks" / "asv_style.py", suite)
    config = json.loads((repo / "asv.conf.json").read_text())
    write(repo / "asv.conf.json", json.dumps({**config, "benchmark_dir": "suite"}))
    edit(repo / "lib" / "__init__.py", *CONVERT)
    user.environ["DISPATCHBENCH_PROFILE"] = "0"

    for command, status in (("continuous", 1), ("compare", 0)):
        done = user.run("asv", command, "main", "WORKTREE", cwd=repo)
        rows = [line.split("|") for line in done.stdout.splitlines() if line.startswith("| + ")]
        assert (done.returncode, len(rows)) == (status, 3), done.stdout + done.stderr
        assert all(row[2].strip().endswith("s") for row in rows), "a time has no unit"
        assert sum("asv_style.Convert.time_convert(" in row[5] for row in rows) == 2
    done = user.run(
        "dispatchbench", "report", "main", "WORKTREE", "--profile", "--format=json", cwd=repo
    )
    cases = json.loads(done.stdout)["cases"]
    assert [(case["verdict"], bool(case["frames"])) for case in cases] == [("slower", True)] * 3
