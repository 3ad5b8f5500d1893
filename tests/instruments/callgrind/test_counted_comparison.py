"""One comparison of the real torch under real valgrind, of a change too small for a clock."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest

from dispatchbench.instruments.callgrind.prices import ALLOCATION_PRICE
from validation.workspace import Workspace

from ...reports import method

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is missing"),
]
HOOK = method("Tensor.__torch_function__ (torch/_tensor.py)")


@pytest.fixture(scope="module")
def user(pytorch, cache, tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("counted"), None, cache)


@pytest.fixture(scope="module")
def done(user, pytorch):
    flags = ["--instrument", "instructions", "--repo", pytorch, "--out", "out", "--all"]
    flags += ["-b", "^add/(tensor|subclass)/(cpu|cuda)$", "-b", "^add/duck/cpu/c"]
    return user.run("dispatchbench", "compare", "base", "slow-hook-tiny", *flags)


@pytest.fixture
def out(user, done):
    assert done.returncode == 1, done.stderr
    return user.folder / "out"


@pytest.fixture
def case(out):
    cases = json.loads((out / "report.json").read_text())["cases"]
    (slower,) = (case for case in cases if case["verdict"] == "slower")
    return slower


def test_the_change_is_found_and_the_summary_says_what_was_not_counted(done):
    assert done.returncode == 1
    assert done.stdout.startswith("### Regressed: this change makes calls cost more instructions")
    assert "1 slower, 0 faster, 1 unchanged (within 50 instructions or 1%)" in done.stdout
    for words in ("Instructions are not time", "| base instructions |", "No CUDA call", "compiled"):
        assert words in done.stdout
    assert "under valgrind" in done.stderr


def test_the_saved_report_gives_the_same_summary(cli, done, out):
    assert cli("report", out / "report.json")[:2] == (1, done.stdout)


def test_the_saved_figures_are_instructions(out, case):
    assert '_ns"' not in re.sub(r'"first_call": \{[^}]*\}', "", (out / "report.json").read_text())
    assert 0 < case["low_instructions"] <= case["delta_instructions"] <= case["high_instructions"]
    samples = json.loads((out / "samples.json").read_text())
    assert min(samples["head_instructions"][case["id"]]) == case["head_instructions"]


def test_the_frames_account_for_the_change(case):
    changes = {frame["name"]: frame["head_self"] - frame["base_self"] for frame in case["frames"]}
    assert sum(changes.values()) == pytest.approx(case["delta_instructions"])
    # The change calls `id` twice, and each makes an integer.
    assert changes["malloc (libc.so.6)"] == pytest.approx(2 * ALLOCATION_PRICE, abs=20)
    assert [frame["name"] for frame in case["bytecodes"] if frame["finding"]] == [HOOK]


def test_the_flamegraph_names_its_unit(out):
    picture = ElementTree.parse(out / "add-subclass-cpu" / "flamegraph.svg").getroot()
    assert "instructions per call" in "".join(picture.itertext())
