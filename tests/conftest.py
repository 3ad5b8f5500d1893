import gzip
import json
import os
import shutil
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from dispatchbench.cli import main
from dispatchbench.targets import asv_config
from validation import torch_repo
from validation.browser import CHROMIUM
from validation.torch_repo import Change, commit, git, write

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# The tests start hundreds of processes, in each of which NumPy's idle threads would spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["tests.stubs"]

RELEASED = Path(__file__).with_name("released")
HOOK = ("_tensor.py", "Tensor.__torch_function__")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes most of a minute, so its file starts first")
    # xdist would start with the groups that have the most tests, which are the quickest.
    config.option.loadscopereorder = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give each file to one worker, so that a fixture of module scope runs once in a session.

    A test can name another ``xdist_group``. The quick groups come last, and fill the gaps.
    """
    groups = defaultdict(list)
    for item in items:
        if {"pytorch", "browser", "stub_site"} & set(item.fixturenames):
            item.add_marker("slow")
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
        groups[item.get_closest_marker("xdist_group").args].append(item)

    def length(group):
        marks = Counter(mark.name for item in group for mark in item.iter_markers())
        return marks["long"] > 0, marks["slow"]

    items[:] = chain.from_iterable(sorted(groups.values(), key=length, reverse=True))


@pytest.fixture(autouse=True)
def _only_slow_tests_start_workers(request, monkeypatch):
    def refuse(*arguments):
        pytest.fail("This test starts a measured process, so mark it `slow`.")

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("dispatchbench.workers.worker.Supervisor", refuse)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Shared, by pytest's workers too, so that torch's bytecode is compiled once."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"


@pytest.fixture(autouse=True)
def _apart_from_the_user(monkeypatch, tmp_path, cache):
    for name in ("REPO", "PACKAGE", "QUICK", "CALIBRATION", "CASES", "ALL", "DEVICE"):
        monkeypatch.delenv(f"DISPATCHBENCH_{name}", raising=False)
    for name in ("BUILD", "COUNT", "SNAPSHOTS", "STRICT", "ALLOW_UNPROVEN", "PROFILE", "TESTS"):
        monkeypatch.delenv(f"DISPATCHBENCH_{name}", raising=False)
    monkeypatch.setenv("DISPATCHBENCH_CACHE", str(cache))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pytorch(tmp_path_factory):
    """A checkout of real torch's Python files. Tests must leave it as they found it."""
    repo = tmp_path_factory.mktemp("checkout") / "py torch"
    torch_repo.make_base(repo)
    for tag in ("noop", "slow-hook-tiny"):
        torch_repo.add_change(repo, tag, torch_repo.CHANGES[tag])
    # Several times the call's own cost: these tests ask what is found, not how finely.
    torch_repo.add_change(repo, "slow-hook-huge", Change(*HOOK, "for _ in range(5000): pass"))
    return repo


@pytest.fixture
def cli(capsys):
    """Run the command in this process, for its status, stdout and stderr."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def stored(request, tmp_path):
    """An unpacked copy of the files that a release stored. An indirect parameter names it."""
    folder = shutil.copytree(RELEASED / getattr(request, "param", "a37eac1"), tmp_path / "stored")
    for packed in folder.rglob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    return folder


@pytest.fixture
def checkout(stored, tmp_path, monkeypatch):
    """The commits that were measured, with the configuration and the results in their places."""
    repo = tmp_path / "metres"
    repo.mkdir()
    git(repo, "init", "-q", "-b", "main")
    shutil.copy(stored / "library" / "cases.py", repo)
    for tag in ("base", "slow"):
        write(repo / "metres" / "__init__.py", (stored / "library" / f"{tag}.py").read_text())
        commit(repo, tag)
    config = json.loads(Path(shutil.copy(stored / "library" / "asv.conf.json", repo)).read_text())
    shutil.copytree(stored / "results", asv_config.expand(config["results_dir"], repo))
    monkeypatch.chdir(repo)
    return repo


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed, so this is NOT tested in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Offline. No page may raise, open a dialog, or ask for any file but its own."""
    page, troubles = browser.new_page(viewport={"width": 1250, "height": 600}, offline=True), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: (troubles.append(dialog), dialog.dismiss()))
    page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))
    yield page
    page.close()
    assert troubles == []


@pytest.fixture
def quick_replay(monkeypatch):
    monkeypatch.setattr("dispatchbench.workload.probe.replay.SECONDS", 0.01)


@pytest.fixture
def no_older_tensors(monkeypatch):
    """Those that other tests have left in this process could keep the profiler off."""
    monkeypatch.setattr("dispatchbench.workload.probe.clashes.made_already", lambda torch: None)
