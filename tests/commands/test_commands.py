"""``run``, ``list`` and ``record``, with real py-spy, on real torch or the stub."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from dispatchbench.changes.selection import Choice
from dispatchbench.instruments.imports import Imports
from dispatchbench.instruments.inspector import Conditions
from dispatchbench.instruments.pyspy import both_sides
from dispatchbench.measured.sources.catalog import CASES
from dispatchbench.targets.preparer import prepare
from dispatchbench.targets.resolve import Resolver
from dispatchbench.targets.side import CaseInfo
from dispatchbench.workers.worker import WorkerError
from validation.workspace import PROJECT

from ..checkouts import environment


@pytest.mark.parametrize("threads", [None, "4"])
def test_the_limit_on_numpys_threads_is_not_passed_on_to_children(cli, monkeypatch, threads):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads or "")
    if threads is None:
        monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    with pytest.raises(SystemExit):
        cli("--version")
    assert os.environ.get("OPENBLAS_NUM_THREADS") == threads


@pytest.mark.slow
def test_list_starts_each_line_with_an_id_and_gives_skips_their_reason(cli):
    status, out, _ = cli("list", "--all")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == list(CASES)
    for line, case in zip(out.splitlines(), CASES.values(), strict=True):
        assert line.endswith(case.skip_reason or case.expression)


@pytest.mark.parametrize(
    ("choice", "ids"),
    [
        (Choice(["^add/tensor/"]), "add/tensor/cpu add/tensor/cuda"),
        (Choice(["^add/tensor/"], device="cuda"), "add/tensor/cuda"),
        (Choice(["^add/tensor/cpu"], True), "add/tensor/cpu add/tensor/cpu/compile"),
        (Choice(["^add/tensor/cpu", "^max/tensor/cpu"]), "add/tensor/cpu max/tensor/cpu"),
        (Choice(["^(add|max)/tensor/cpu"]), "add/tensor/cpu max/tensor/cpu"),
        (Choice(["compile"]), "add/tensor/cpu/compile"),
        (Choice(device="cpu"), "add/tensor/cpu"),
        (Choice(["track_max"]), "max/tensor/cpu"),
    ],
)
def test_a_filter_chooses_every_case_that_it_matches_except_a_compiled_twin(choice, ids):
    default = ("add/tensor/cpu", "add/tensor/cuda")
    cases = {
        i: CaseInfo(i, "", "", None, i in default, *i.split("/")[2:])
        for i in (*default, "max/tensor/cpu", "add/tensor/cpu/compile")
    }
    assert choice.among(cases, or_after="track_") == ids.split()


@pytest.mark.parametrize(("name", "value"), [("ALL", "yes"), ("DEVICE", "gpu")])
def test_a_setting_that_means_nothing_is_refused(cli, monkeypatch, name, value):
    monkeypatch.setenv(f"DISPATCHBENCH_{name}", value)
    status, _, err = cli("list")
    assert (status, f"`DISPATCHBENCH_{name}` is `{value}`" in err) == (2, True)


@pytest.mark.parametrize(("nreps", "nrepreps"), [(1, 1), (300, 4)])
@pytest.mark.usefixtures("stub_torch")
def test_run_takes_any_counts_and_finds_the_plain_tensor_itself(cli, nreps, nrepreps):
    flags = ("-n", nreps, "-m", nrepreps, "--format=json", "--out", "kept")
    status, out, _ = cli("run", "-b", "^add/subclass/cpu", *flags)
    document = json.loads(out)
    (row,) = document["cases"]
    samples = json.loads(Path("kept/run.json").read_text())["samples_ns"]
    assert (status, document["schema"], row["id"]) == (0, 1, "add/subclass/cpu")
    assert document["calls_per_block"] == max(nreps, 100)
    assert [len(times) for times in samples.values()] == [nrepreps] * 2
    assert (row["spread_ns"] is None) == (nrepreps == 1)
    plain_ns = row["ns"] - row["overhead_ns"]
    assert (
        min(samples["add/tensor/cpu"]) - 1e-6 <= plain_ns <= max(samples["add/tensor/cpu"]) + 1e-6
    )
    assert row["overhead_ratio"] == pytest.approx(row["ns"] / plain_ns)


@pytest.mark.parametrize("flag", ["-n0", "-m-1", "--nreps=1.5", "--nrepreps=many"])
def test_run_refuses_counts_that_mean_nothing(cli, flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("run", flag)
    assert "not a whole number of 1 or more" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("target", "failed", "cause"),
    [("broken", "add/subclass/cpu", "planted failure"), ("crash", "relu/tensor/cpu", "signal 6")],
)
@pytest.mark.usefixtures("stub_torch")
def test_run_reports_a_failure_and_goes_on(cli, stub_checkout, target, failed, cause):
    cases = ("-b", "^add/(tensor|subclass)/cpu", "-b", "relu/tensor/cpu")
    status, out, _ = cli("run", "--quick", "--repo", stub_checkout, "--target", target, *cases)
    timed, _, failures = out.partition("failed because")
    assert status == 3
    assert (timed.count("/cpu"), failed in timed) == (2, False)
    assert failed in failures
    assert cause in failures


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "-b", "add", "-b", "mul"], "`mul` matches no case"),
        (["list", "-b", "cuda", "--device=cpu"], "matches no case on `cpu`"),
        (["list", "-b", "("], "not a regular expression"),
        (["run", "--target", "main"], "A ref needs `--repo`"),
        (["run", "--repo", "."], "needs `--target`"),
        (["run", "--repo", ".", "--target", "main"], "as a git repository"),
        (["record", "add/subclas/cpu", "-o", "f"], "Did you mean `add/subclass/cpu`"),
        (["record", "add/tensor/cpu", "-o", "."], "it is a folder"),
        (["report", "a", "b"], "in the folder of `asv.conf.json`"),
        (["report", "a", "b", "--results", "."], "a ref needs a repository"),
        (["report", sys.executable, sys.executable, "--results", "."], "no results for"),
    ],
)
@pytest.mark.usefixtures("stub_torch")
def test_bad_input_gets_one_message(cli, arguments, cause):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_record_keeps_only_the_hot_loop_and_diff_matches_across_shifted_lines(cli, pytorch):
    lines = {}
    for ref in ("base", "noop"):
        flags = ("--quick", "--repo", pytorch, "--target", ref)
        assert cli("record", "add/subclass/cpu", "-o", ref, *flags)[0] == 0
        lines[ref] = Path(ref).read_text().splitlines()
        assert all(line.startswith("timed_loop (") for line in lines[ref])
        assert all(line.rpartition(" ")[2].isdigit() for line in lines[ref])
    converts = [
        {line.split()[-2] for line in side if "_convert" in line} for side in lines.values()
    ]
    assert converts[0] != converts[1]

    document = json.loads(cli("diff", "base", "noop", "--format=json")[1])
    hook = next(f for f in document["frames"] if f["name"].endswith("n__ (torch/_tensor.py)"))
    assert document["unit"] == "ns"
    assert min(hook["base_self"], hook["head_self"]) > 0


@pytest.mark.usefixtures("stub_torch")
def test_record_that_cannot_attach_gives_the_remedy_and_keeps_the_old_file(cli, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_PY_SPY", shlex.join(["sh", "-c", "echo denied >&2", "-"]))
    Path("old").write_text("kept")
    status, _, err = cli("record", "add/tensor/cpu", "-o", "old", "--quick")
    assert (status, Path("old").read_text()) == (2, "kept")
    assert "denied" in err
    assert "SYS_PTRACE" in err or "sudo" in err


@pytest.mark.usefixtures("stub_torch")
def test_a_case_that_kills_its_process_does_not_cost_the_others_their_profiles(stub_checkout):
    resolver = Resolver.open(stub_checkout, None, around=Path())
    base, head = (prepare(resolver, resolver.resolve(ref)) for ref in ("base", "crash"))
    with Imports(base, head, Conditions()) as imports, both_sides.Profiler(imports) as profiler:
        with pytest.raises(WorkerError, match="signal 6"):
            profiler.trace("relu/tensor/cpu")
        profiler.take_turn("add/tensor/cpu", recording := profiler.trace("add/tensor/cpu"))
    assert [side[0].total > 0 for side in recording.profiles] == [True, True]


@pytest.mark.slow
def test_the_wheel_carries_the_suite_and_claims_no_other_name(tmp_path):
    source = tmp_path / "source"
    for folder in ("tools", "benchmarks"):
        shutil.copytree(PROJECT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / file, source)
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall("site")
    assets = ("profiles/flamegraph.js", "history/history.js", "history/history.html")
    modules = (path.relative_to(PROJECT / "tools") for path in (PROJECT / "tools").rglob("*.py"))
    assert {*map(str, modules), *(f"dispatchbench/{name}" for name in assets)} < names
    assert {name.split("/")[0] for name in names} == {"dispatchbench"}

    python = environment(tmp_path / "env", tmp_path / "site") / "bin" / "python"
    command = [python, "-m", "dispatchbench", "list", "-b", "^add/duck/cpu"]
    assert subprocess.check_output(command, text=True).startswith("add/duck/cpu")


@pytest.mark.usefixtures("stub_torch")
def test_record_interrupts_a_profiler_that_falls_behind_and_shows_progress(cli, monkeypatch):
    # This profiler never reaches its number of samples, and saves them only if it is interrupted.
    Path("behind.py").write_text(
        "import signal, sys\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print('attached', flush=True)\n"
        "signal.sigwait([signal.SIGINT])\n"
        "with open(sys.argv[sys.argv.index('--output') + 1], 'w') as file:\n"
        "    file.write('timed_loop (<dispatchbench>:4) 7')\n"
    )
    monkeypatch.setenv("DISPATCHBENCH_PY_SPY", shlex.join([sys.executable, "behind.py"]))
    monkeypatch.setattr("dispatchbench.render.progress._LINE_EVERY_S", 0)
    status, _, err = cli("record", "add/tensor/cpu", "-o", "out", "-d", "1")
    assert status == 0, err
    assert "Preparing `add/tensor/cpu`\nRecording for 1 s" in err
    assert "Recorded 0 of 1 s" in err
    assert "Wrote 7 samples" in err
