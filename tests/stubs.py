"""Fixtures for tests that are about git, files or processes, and not about torch's own code.

The stub in `stub_torch/` loads the whole suite, and runs `add`, `dim`, `relu` and little else.
It imports in milliseconds, where torch takes seconds, and half a minute under valgrind.
"""

import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest

from dispatchbench.targets.installation import locate
from validation import native_repo, torch_repo
from validation.torch_repo import Change, write
from validation.workspace import Workspace

from .conftest import HOOK

SOURCES = Path(__file__).with_name("stub_torch")
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
# What relu does first, by its operand's type.
_FAULTS = (
    "import os, time; {'Subclass': os.abort, 'Duck': lambda: time.sleep(1e6), "
    "'Wrapper': lambda: 1 / 0}"
    ".get(type(input).__name__, lambda: os.write(1, b'{\"exit\": 1}\\n'))()"
)
_CHANGES = {
    # Many times the call's own cost: the tests ask what is found, not how finely.
    "slow-hook-huge": Change(*HOOK, "for _ in range(5000): pass"),
    "no-import": Change(*HOOK, "not python at all"),
    "crash": Change("nn/functional.py", "relu", "import os; os.abort()"),
    "faults": Change("nn/functional.py", "relu", _FAULTS),
    "hangs-in-valgrind": Change(
        "_tensor.py",
        "add",
        "import os, time; time.sleep(1e6 * ('vgpreload' in os.environ.get('LD_PRELOAD', '')))",
    ),
}


def compiler(source, output, *more):
    """The shell command that builds an extension module, far sooner than setuptools does."""
    flags = ["-shared", "-fPIC", "-O2", f"-I{sysconfig.get_path('include')}"]
    flags += ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    return shlex.join(["cc", *flags, str(source), "-o", str(output), *more])


@pytest.fixture(scope="session")
def stub_site(tmp_path_factory):
    """The folder that the stub is installed in. Tests must leave it as they found it."""
    site = tmp_path_factory.mktemp("stub")
    package = shutil.copytree(SOURCES / "torch", site / "torch")
    (package / "bin").mkdir()
    (package / "lib").mkdir()
    subprocess.run(compiler(SOURCES / "module.c", package / f"_C{SUFFIX}"), shell=True, check=True)
    shutil.copy(package / f"_C{SUFFIX}", package / "lib" / "libtorch_global_deps.so")
    # pip's record of the real torch serves the stub too, so their versions must agree.
    fields = {"__version__": version("torch"), "git_version": "5" * 40, "cuda": None}
    write(package / "version.py", "".join(f"{k} = {v!r}\n" for k, v in fields.items()))
    return site


@pytest.fixture(scope="session")
def stub_cache(tmp_path_factory):
    """In `cache`, the stub's many overlays would push out torch's, which take long to compile."""
    return tmp_path_factory.mktemp("stub-cache")


@pytest.fixture
def stub_torch(stub_site, stub_cache, monkeypatch):
    """Make the stub the installed torch of every process that the test starts with this Python."""
    monkeypatch.setenv("PYTHONPATH", str(stub_site))
    monkeypatch.setenv("DISPATCHBENCH_CACHE", str(stub_cache))
    locate.cache_clear()
    yield stub_site / "torch"
    locate.cache_clear()


@pytest.fixture(scope="session")
def stub_checkout(stub_site, tmp_path_factory):
    """Like `pytorch`, but of the stub. Tests must leave it as they found it."""
    repo = tmp_path_factory.mktemp("checkout") / "py torch"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch_repo, "package_dir", stub_site.joinpath)
        torch_repo.make(repo, _CHANGES)
    return repo


@pytest.fixture(scope="session")
def on_stub(stub_site, stub_cache):
    """Make a workspace whose installed torch is the stub."""

    def make(folder, repo=None):
        workspace = Workspace(folder, repo, stub_cache)
        workspace.environ["PYTHONPATH"] = str(stub_site)
        return workspace

    return make


@pytest.fixture
def workspace(on_stub, stub_checkout, tmp_path):
    return on_stub(tmp_path / "work", stub_checkout)


@pytest.fixture(scope="session")
def native_library(tmp_path_factory):
    """The library with a C extension, never built. Tests work on copies of it."""
    return native_repo.make(tmp_path_factory.mktemp("native") / "original")
