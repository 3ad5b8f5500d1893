import json
import os
from pathlib import Path
from unittest import mock

import pytest

from dispatchbench.base.errors import InputError
from dispatchbench.targets import asv_config
from dispatchbench.targets.asv_config import results_dir
from validation.workspace import Workspace

from ..checkouts import library, snapshot

OWN = ("--package", "meters")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = library(tmp_path / "lib")
    monkeypatch.chdir(repo / "src")
    return repo


def test_it_writes_one_file_at_the_top_with_no_path_of_this_machine(cli, repo, tmp_path):
    before = set(snapshot(repo))
    status, out, _ = cli("init", *OWN, "--cases", "../cases.py")
    file = repo / "asv.conf.json"
    assert (status, set(snapshot(repo)) - before) == (0, {file})
    config = json.loads(file.read_text())
    assert config["dispatchbench"] == {"package": "meters", "cases": "cases.py"}
    assert not any(str(value).startswith("/") for value in config.values())
    assert results_dir(file).is_relative_to(tmp_path / "data")
    assert f"`{results_dir(file)}`" in out
    assert f"asv continuous --config {file} " in out


@pytest.mark.usefixtures("stub_torch")
def test_the_other_commands_take_the_library_from_it_even_in_a_subfolder(cli, repo):
    cli("init", *OWN, "--cases", "../cases.py")
    status, out, _ = cli("list", "--target", "main", "-b", "in_feet/meters/cpu")
    assert (status, out.split()[0]) == (0, "in_feet/meters/cpu")
    assert "`gone`" in cli("compare", "gone", "main")[2]
    assert (
        f"no results for `main` in `{results_dir(None)}`" in cli("report", "main", "main", *OWN)[2]
    )


@pytest.mark.slow
def test_asv_refuses_a_repository_that_is_gone(cli, repo, tmp_path, cache):
    cli("init", *OWN, "-o", "../../ours.json")
    repo.rename(tmp_path / "moved")
    workspace = Workspace(tmp_path / "home", None, cache)
    done = workspace.run("asv", "continuous", "a", "b", "--config", tmp_path / "ours.json")
    assert (done.returncode, str(repo) in done.stdout) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "repo": ".", "results_dir": null}', "results_dir"),
        ('{"version": 1, ', "asv.conf.json`"),
        ("[]", "asv.conf.json`"),
    ],
)
def test_a_damaged_configuration_is_named(cli, text, cause):
    Path("asv.conf.json").write_text(text)
    status, _, err = cli("history")
    assert (status, cause in err) == (2, True)


def test_what_init_wrote_is_read_without_asv_and_a_comment_changes_nothing(cli, repo):
    cli("init", *OWN, "--cases", "../cases.py")
    with mock.patch.object(asv_config, "load", wraps=asv_config.load) as through_asv:
        plain = asv_config.settings_around()
        assert (plain.package, through_asv.call_count) == ("meters", 0)
        file = repo / "asv.conf.json"
        file.write_text("// A comment.\n" + file.read_text())
        assert (asv_config.settings_around(), through_asv.call_count) == (plain, 1)


@pytest.mark.parametrize(
    "wrong",
    [{"version": 2}, {"repo": ""}, {"branches": []}, {"dispatchbench": {"package": 1}}],
    ids=str,
)
def test_valid_json_with_a_wrong_value_is_refused(cli, repo, wrong):
    cli("init", *OWN, "--cases", "../cases.py")
    file = repo / "asv.conf.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | wrong))
    with pytest.raises(InputError, match=r"asv\.conf\.json"):
        asv_config.settings_around()


def test_two_checkouts_keep_their_results_apart():
    one, other = (asv_config.expand("{data}/results", Path(top, "pytorch")) for top in "ab")
    assert one != other


@pytest.mark.parametrize("name", ["asv.conf.json", "asv.conf.jsonc"])
@pytest.mark.parametrize("is_link", [False, True])
def test_it_overwrites_nothing(cli, repo, name, is_link):
    (repo / name).symlink_to("nowhere") if is_link else (repo / name).write_text("theirs")
    before = snapshot(repo)
    status, _, err = cli("init", *OWN)
    assert (status, snapshot(repo)) == (2, before)
    assert "already exists" in err
    assert cli("init", *OWN, "--cases=../cases.py", "-o", "other/ours.json")[0] == 0
    assert json.loads(Path("other/ours.json").read_text())["repo"] == "../.."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "not in a git checkout of `torch`"), (("--repo", ".."), "has no package `torch`")],
)
def test_a_repository_without_the_package_is_named(cli, repo, arguments, cause):
    (repo / "src" / "meters" / "__init__.py").write_text("import json")
    status, _, err = cli("init", *arguments)
    assert (status, os.path.exists(repo / "asv.conf.json")) == (2, False)
    assert cause in err
