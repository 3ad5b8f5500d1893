"""The repository itself: its sources, its help and its README."""

import re
import shlex
import shutil

import pytest

from dispatchbench import __version__
from dispatchbench.cli import _COMMANDS, make_parser
from validation import torch_repo
from validation.workspace import PROJECT

from .checkouts import clone, snapshot
from .conftest import HOOK

README = (PROJECT / "README.md").read_text(encoding="utf-8")
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
CASE = "add/subclass/cpu"


def commands(text):
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def test_the_sources_are_ascii():
    folders = (".ci", ".github", "benchmarks", "docs", "examples", "tests", "tools", "validation")
    files = [*PROJECT.glob("*"), *(f for folder in folders for f in (PROJECT / folder).rglob("*"))]
    texts = [f for f in files if f.is_file() and f.suffix not in (".png", ".pyc", ".folded", ".gz")]
    assert len(texts) > 200
    assert [file for file in texts if not file.read_bytes().isascii()] == []


def test_version(cli, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert capsys.readouterr().out == f"dispatchbench {__version__}\n"


@pytest.mark.parametrize("command", _COMMANDS)
def test_help_has_examples_that_parse(cli, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    text = capsys.readouterr().out.partition("\nExample")[2]
    examples = re.findall(rf"dispatchbench ({command}\b.*)", text.partition("\n\n")[0])
    assert examples
    for example in examples:
        make_parser().parse_args(shlex.split(example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_only_real_make_targets():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in README] == []
    targets = re.findall(r"^(\w+):", (PROJECT / "Makefile").read_text(), re.MULTILINE)
    named = {words[1] for words in commands(README) if words[0] == "make"}
    assert {"test"} <= named <= set(targets)


@pytest.mark.long
def test_the_readmes_commands_run_in_a_checkout_and_leave_only_inits_file(
    stub_checkout, on_stub, tmp_path
):
    repo, workspace = clone(stub_checkout, tmp_path / "clone"), on_stub(tmp_path / "home")
    torch_repo.git(repo, "merge", "-q", "--ff-only", "day8")
    guilty = torch_repo.git(repo, "rev-parse", "day5")[:12]
    torch_repo.plant(repo, torch_repo.Change(*HOOK, "for _ in range(5000): pass"))
    script = workspace.folder / "train.py"
    script.write_text("print('trained')")
    before = snapshot(repo)

    # Each with what shortens it, its status, and words of its output.
    expected = {
        "dispatchbench init": ([], 0, "asv continuous main...WORKTREE"),
        # A quick run has no verdict on a timing, even this one.
        "asv continuous main...WORKTREE": (["--quick", "-b", CASE], 4, CASE),
        "dispatchbench report main...WORKTREE --profile": ([], 4, "there is no verdict on"),
        "dispatchbench compare WORKTREE -b add/subclass/cpu": (["--no-profile"], 1, "Regressed"),
        "dispatchbench compare 'main~2..main' -b add/subclass/cpu": (
            ["--max-time=1", "--allow-unproven"],
            0,
            torch_repo.git(repo, "rev-parse", "day8")[:7],
        ),
        "dispatchbench compare main...WORKTREE --stmt 'torch.ones(2)'": (
            ["--max-time=1", "--allow-unproven"],
            0,
            "ones",
        ),
        "dispatchbench bisect 'main~8' main -b add/subclass/cpu": (
            [],
            0,
            f"became slower at `{guilty}`",
        ),
        # The stand-in has never been built. tests/targets/ keeps real builds.
        "dispatchbench snapshot": (["--list"], 0, "no snapshots"),
        "dispatchbench compare main...WORKTREE": (
            ["-b", CASE, "--max-time=1", "--allow-unproven"],
            0,
            CASE,
        ),
        # test_instructions.py counts for real.
        "dispatchbench compare main...WORKTREE --instrument instructions": (
            ["-b", "add/subclass/cuda"],
            2,
            "counted on the CPU only" if shutil.which("valgrind") else "needs `valgrind`",
        ),
        "asv run --quick --dry-run": (["-b", CASE], 0, CASE),
        "dispatchbench scan --benchmark train.py": ([], 0, "nothing found"),
    }
    ours = [words for words in commands(README) if words[0] in ("asv", "dispatchbench")]
    assert list(dict.fromkeys(map(shlex.join, ours))) == list(expected)
    for command, (flags, status, words) in expected.items():
        typed = [script if word == script.name else word for word in shlex.split(command)]
        done = workspace.run(*typed, *flags, cwd=repo)
        shown = done.stdout or done.stderr
        assert (done.returncode, words in shown) == (status, True), done
    after = snapshot(repo)
    assert after.pop(repo / "asv.conf.json")
    assert after == before
