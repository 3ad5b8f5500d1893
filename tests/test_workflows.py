"""The workflows' shell steps, run as GitHub would run them. Only `gh` is a stand-in."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from validation import native_repo
from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT, Workspace

from .checkouts import library

OURS = PROJECT / ".github" / "workflows" / "test.yml"
COMPARE, COMMENT = (
    PROJECT / "examples" / "github" / f"dispatchbench{end}.yml" for end in ("", "-comment")
)
GH = """
import json, pathlib, sys
arguments, file = sys.argv[1:], pathlib.Path("github.json")
state = json.loads(file.read_text())
path = next(each for each in arguments if each.startswith("repos/"))
if path.endswith("/pulls"):
    assert "head=fork:$(branch)" in arguments
    print(json.dumps(state["pulls"]))
elif "--paginate" in arguments:
    print("[]", *(json.dumps([comment]) for comment in state["comments"]))
else:
    if "POST" in arguments:
        assert path == "repos/owner/name/issues/7/comments"
        state["comments"].append({"id": 99, "user": {"login": "github-actions[bot]"}})
    (comment,) = (c for c in state["comments"] if "POST" in arguments and c["id"] == 99
                  or path.endswith(f"comments/{c['id']}"))
    comment["body"] = pathlib.Path(arguments[-1].removeprefix("body=@")).read_text()
    file.write_text(json.dumps(state))
"""


def steps(file):
    (job,) = yaml.safe_load(file.read_text())["jobs"].values()
    return {step.get("name") or step["uses"]: step for step in job["steps"]}


def run_step(workspace, file, name, cwd, **variables):
    step = steps(file)[name]
    workspace.environ.update(step["env"], RUNNER_TEMP=str(workspace.folder), **variables)
    return workspace.run("bash", "-eo", "pipefail", "-c", step["run"], cwd=cwd)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint():
    done = subprocess.run(["actionlint", OURS, COMPARE, COMMENT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_ours_calls_the_readmes_test_command():
    assert steps(OURS)["Test"]["run"] == "make test"
    assert "\nmake test " in (PROJECT / "README.md").read_text()


def test_a_forks_code_never_runs_with_the_right_to_write():
    compare = yaml.safe_load(COMPARE.read_text())
    # YAML reads the key `on` as true.
    assert (list(compare[True]), compare["permissions"]) == (["pull_request"], {"contents": "read"})
    assert "secrets." not in COMPARE.read_text()
    assert list(steps(COMMENT)) == ["actions/download-artifact@v4", "Comment"]
    for file in (COMPARE, COMMENT):
        assert not any("${{" in step.get("run", "") for step in steps(file).values())


def test_the_compare_step_uses_the_merge_base_and_writes_the_job_summary(tmp_path, on_stub):
    repo, workspace = library(tmp_path / "lib"), on_stub(tmp_path / "runner")
    git(repo, "checkout", "-q", "--detach")
    source = repo / "src" / "meters" / "__init__.py"
    source.write_text(source.read_text().replace("range(5000)", "None"))
    commit(repo, "head")
    # The base branch has moved on, to something that cannot even be imported.
    git(repo, "checkout", "-q", "main")
    write(source, "not python")
    commit(repo, "later")
    git(repo, "checkout", "-q", "head")
    page = tmp_path / "page.md"
    flags = "--package meters --cases cases.py -b add/meters/cpu --quick --no-profile"
    variables = {"FLAGS": flags, "GITHUB_STEP_SUMMARY": str(page)}

    assert run_step(workspace, COMPARE, "Compare", repo, BASE="gone", **variables).returncode == 2
    assert "could not compare" in page.read_text()
    shutil.rmtree(workspace.folder / "dispatchbench")
    assert run_step(workspace, COMPARE, "Compare", repo, BASE="main", **variables).returncode == 3
    assert re.search(r"on head: .*TypeError.*add/meters/cpu", page.read_text())


def test_the_compare_step_builds_a_native_change_or_says_that_it_was_not_measured(
    tmp_path, on_stub
):
    repo, workspace = native_repo.make(tmp_path / "lib"), on_stub(tmp_path / "runner")
    flags = "--package fastunits --cases cases.py -b add/metres/cpu --max-time 1 --no-profile"
    page, out = tmp_path / "page.md", workspace.folder / "dispatchbench"

    def comment_on(head, build):
        git(repo, "checkout", "-q", head)
        shutil.rmtree(out, ignore_errors=True)
        variables = {"FLAGS": flags, "BUILD": build, "GITHUB_STEP_SUMMARY": str(page)}
        done = run_step(workspace, COMPARE, "Compare", repo, BASE="main", **variables)
        return done.returncode, (out / "summary.md").read_text()

    status, text = comment_on("slow-c", "")
    assert status == 2
    assert re.search(r"(?s)was not measured.*changes native code.*csrc/native\.c", text)
    status, text = comment_on("broken-c", native_repo.BUILD)
    assert (status, "was not measured" in text, "planted failure" in text) == (2, True, True)
    assert len(list(out.glob("build-logs/*"))) == 2
    status, text = comment_on("slow-c", native_repo.BUILD)
    # So short a run may have no verdict, and must then fail the job too.
    assert (status, text.split()[1]) in ((4, "Unproven:"), (1, "Regressed:"))
    assert text.count("its own binaries from snapshot") == 2
    assert (workspace.folder / "log").read_text().count("Building") == 1


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
@pytest.mark.slow
def test_the_comment_step_keeps_one_comment_of_its_own_up_to_date(tmp_path):
    workspace, state = Workspace(tmp_path, None), tmp_path / "github.json"
    write(tmp_path / "bin" / "gh", f"#!{sys.executable}\n{GH}")
    (tmp_path / "bin" / "gh").chmod(0o755)
    workspace.environ["PATH"] = f"{tmp_path / 'bin'}:{workspace.environ['PATH']}"
    theirs = {"id": 1, "user": {"login": "fork"}, "body": "<!-- dispatchbench -->"}
    pulls = [{"number": 7, "head": {"sha": "new"}}]
    state.write_text(json.dumps({"pulls": pulls, "comments": [theirs]}))

    def comment_after(summary, sha="new"):
        if summary:
            write(tmp_path / "dispatchbench" / "summary.md", summary)
        names = {"GITHUB_REPOSITORY": "owner/name", "HEAD_NAME": "fork:$(branch)", "RUN_URL": "url"}
        done = run_step(workspace, COMMENT, "Comment", tmp_path, HEAD_SHA=sha, **names)
        assert (done.returncode, done.stderr) == (0, "")
        first, ours = json.loads(state.read_text())["comments"]
        assert first == theirs
        return ours["body"]

    assert comment_after(None).endswith("The run left no summary.\n")
    assert "too long" in comment_after("x" * 70_000)
    assert comment_after("$(second) `%s`").endswith("\n\n$(second) `%s`")
    assert "stale" not in comment_after("stale", sha="old")
