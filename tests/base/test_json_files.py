"""Small edits to every kind of stored file. None may end in a traceback, which would exit 1."""

import copy
import json
import math
import re
from pathlib import Path

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.instruments.timing import calibration, trials

REPORT = ("report", "base", "slow", "--repo=.", "--package=metres")
REMOVED = object()


def edits(document):
    """Yield the nearest field's name and a copy, for each field and each way to damage it."""

    def paths(node, path):
        items = node.items() if isinstance(node, dict) else enumerate(node[:1])
        for key, value in items:
            yield (*path, key)
            if isinstance(value, dict | list) and key != "build_flags":
                yield from paths(value, (*path, key))

    text = json.dumps(document)
    for path in paths(document, ()):
        for new in (REMOVED, None, "text", [[]], math.nan):
            parent = edited = json.loads(text)
            for key in path[:-1]:
                parent = parent[key]
            if new is REMOVED:
                del parent[path[-1]]
            else:
                parent[path[-1]] = copy.copy(new)
            yield path, edited


def names_a_field(message, path):
    return any(isinstance(key, str) and key in message for key in path)


def check_every_edit(cli, file, *command):
    """Return how many edits were refused."""
    refused, document = 0, json.loads(file.read_text())
    for case in document.get("cases", ()) if file.name == "report.json" else ():
        case.update({name: case[name][:2] for name in ("frames", "bytecodes") if name in case})
    for path, edited in edits(document):
        file.write_text(json.dumps(edited))
        status, out, err = cli(*command)
        assert "Traceback" not in err, (path, err)
        if status == 2 and "measured nothing" not in err:
            refused += 1
            assert file.name in err, (path, err)
            assert names_a_field(err, path), (path, err)
        else:
            assert out, path
    return refused


@pytest.mark.parametrize("run", ["compare-time", "compare-instructions"])
@pytest.mark.slow
def test_a_saved_run(cli, stored, run):
    file = stored / run / "report.json"
    assert check_every_edit(cli, file, "report", file, "--out", "again") > 200


@pytest.mark.parametrize("field", ["base_ns", "head_ns", "delta_ns", "low_ns", "verdict"])
def test_a_slower_case_without_a_figure_is_refused_and_never_reported(cli, stored, field):
    file = stored / "compare-time" / "report.json"
    document = json.loads(file.read_text())
    del document["cases"][0][field]
    file.write_text(json.dumps(document))
    status, out, err = cli("report", file)
    assert (status, out) == (2, "")
    assert field in err


def test_a_field_from_a_later_release_is_ignored(cli, stored):
    file = stored / "compare-time" / "report.json"
    before = cli("report", file)
    document = json.loads(file.read_text())
    for record in (document, document["cases"][0], document["base"], document["pairing"]):
        record["later"] = 1
    file.write_text(json.dumps(document))
    assert cli("report", file) == before


def test_a_recordings_timing(cli, stored):
    base, head = (stored / "recording" / f"{side}.folded" for side in ("base", "head"))
    assert check_every_edit(cli, Path(f"{head}.timing"), "diff", base, head) > 50


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "notes"])
def test_asvs_results_and_their_notes(cli, checkout, tmp_path, suffix):
    (file,) = tmp_path.glob(f"data/**/box/cf395d38-*.{suffix}")
    # asv parses its configuration slowly, and each of these hundreds of commands reads it.
    config = json.loads((checkout / "asv.conf.json").read_text())
    needed = {name: config[name] for name in ("version", "repo", "results_dir")}
    (checkout / "asv.conf.json").write_text(json.dumps(needed))
    for path, edited in edits(json.loads(file.read_text())):
        file.write_text(json.dumps(edited))
        status, _, err = cli(*REPORT)
        assert "Traceback" not in err, (path, err)
        # A result with another id or environment is not damaged, but is another side's.
        if status == 2 and not ("id" in path or "env_name" in path):
            assert file.name in err, (path, err)
            assert names_a_field(err, path), (path, err)
        # The other commit's results remain.
        assert cli("history", "--repo=.")[0] == 0, path


def test_asvs_configuration(cli, checkout):
    file = checkout / "asv.conf.json"
    original = json.loads(file.read_text())
    for field, value in (("results_dir", None), ("repo", 5), ("dispatchbench", {"cases": []})):
        file.write_text(json.dumps({**original, field: value}))
        status, _, err = cli(*REPORT)
        assert (status, file.name in err, field in err) == (2, True, True), err


def test_a_calibration(stored):
    folder = stored / "results" / "box"
    file = folder / "reference.calibration"
    for path, edited in edits(json.loads(file.read_text())):
        file.write_text(json.dumps(edited))
        with pytest.raises(InputError, match=rf"{re.escape(file.name)}.*{path[-1]}"):
            calibration.load_or_measure(folder, None)


def test_samples(stored):
    file = stored / "compare-time" / "samples.json"
    document = json.loads(file.read_text())
    document["trials"][1]["head_ns"][0][0] = None
    file.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"samples\.json.*trials\[1\]\.head_ns"):
        trials.load(file)


def test_an_unexpected_exception_exits_2_with_its_traceback(cli, monkeypatch):
    monkeypatch.setattr("dispatchbench.commands.diff.execute", lambda args: 1 / 0)
    status, _, err = cli("diff", "a", "b")
    assert (status, "ZeroDivisionError" in err, "no verdict" in err) == (2, True, True)
