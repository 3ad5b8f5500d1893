"""From a change to its function, its line and its saved profiles, with py-spy on the stub torch."""

import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest

from ..checkouts import library
from ..reports import before_fold, has_line, method

pytestmark = pytest.mark.usefixtures("stub_torch")
HOOK = method("Meters.__torch_function__ (meters/__init__.py)")
PLANT = "for _ in range(5000): pass"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.chdir(repo := library(tmp_path / "lib"))
    return repo


def test_a_speedup_is_explained_once_to_the_line_and_diff_agrees(cli, repo, tmp_path):
    out = tmp_path / "out"
    status, shown, _ = cli(
        "compare", "WORKTREE", "main", "-b", "^(add|dim|relu)/Meters/cpu", "--out", out
    )
    report = json.loads((out / "report.json").read_text())
    (case,) = (case for case in report["cases"] if "frames" in case)
    first = case["frames"][0]
    assert (status, case["verdict"], first["name"], first["head_calls"]) == (0, "faster", HOOK, 1)
    line = first["lines"][0]
    assert (line["text"], line["head_line"], line["status"]) == (PLANT, None, "removed")
    assert len(report["shared_frames"][0]["cases"]) == 3
    assert has_line(before_fold(shown), "removed line", f"`{PLANT}`")
    assert has_line(shown, "| `Meters.__torch_function__` | **faster**", "3 calls on `Meters`")
    assert (shown.count(PLANT), shown.count("all other functions")) == (1, 1)
    assert str(tmp_path) not in shown

    folder = out / case["id"].replace("/", "-")
    files = [
        word
        for side in ("base", "head")
        for word in (f"--{side}", *folder.glob(f"{side}-*.folded"))
    ]
    document = json.loads(cli("diff", *files, "--format=json")[1])
    assert (document["unit"], document["warnings"]) == ("ns", [])
    for field in ("name", "base_self", "head_self"):
        assert document["frames"][0][field] == pytest.approx(first[field])
    svg = ElementTree.parse(folder / "flamegraph.svg")
    texts = [text.text or "" for text in svg.findall(".//{*}text")]
    assert f"{case['id']}: main compared with WORKTREE" in texts
    assert not any("timed_loop" in text for text in texts)


def test_without_py_spy_there_are_call_counts_and_changed_lines(cli, repo, monkeypatch):
    monkeypatch.setenv("DISPATCHBENCH_PY_SPY", "false")
    source = repo / "src" / "meters" / "__init__.py"
    text = source.read_text().replace(PLANT, "for _ in range(50): helper()")
    source.write_text(f"{text}\n\ndef helper():\n    return sum(range(50))\n")
    status, shown, _ = cli("compare", "main", "WORKTREE", "-b", "^add/Meters/cpu")
    assert (status, "No single line stands out" in shown, "SYS_PTRACE" in shown) == (1, True, True)
    assert "| `helper (meters/__init__.py)` | 50, was 0 |" in shown
    assert has_line(before_fold(shown), "added line", "`for _ in range(50): helper()`")


def test_asv_explains_too_and_a_terminal_is_told_where_the_markdown_is(repo, tmp_path, on_stub):
    user = on_stub(tmp_path / "home")
    user.environ.update(TERM="xterm", COLUMNS="100", NO_COLOR="")
    user.run("dispatchbench", "init", cwd=repo)
    near, far = pty.openpty()
    command = ["asv", "continuous", "main", "WORKTREE", "-b", "^add/Meters/cpu"]
    with subprocess.Popen(command, env=user.environ, stdout=far, stderr=subprocess.DEVNULL):
        os.close(far)
        shown = subprocess.run(["cat"], stdin=near, capture_output=True, text=True).stdout
    os.close(near)
    assert (PLANT in shown, "<details>" in shown, "as Markdown to paste" in shown) == (
        True,
        False,
        True,
    )
    (saved,) = user.folder.rglob("*.md")
    assert has_line(saved.read_text(), "added line", f"`{PLANT}`")
    backward = user.run("dispatchbench", "report", "WORKTREE", "main", cwd=repo).stdout
    assert has_line(backward, "removed line", f"`{PLANT}`")
