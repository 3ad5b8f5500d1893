"""Checkouts and environments for tests to work on."""

import shutil
import sysconfig
import venv

from validation.torch_repo import commit, git, write
from validation.workspace import PROJECT

EXAMPLE = PROJECT / "examples" / "meters"


def snapshot(*folders):
    """Every file's size and time of change, to show that nothing was written."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths}


def clone(repo, folder):
    git(repo, "clone", "-q", "--shared", str(repo), str(folder))
    return folder


def library(folder, layout="src"):
    """The example as a repository, with its hook slowed by an uncommitted edit."""
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("__pycache__"))
    if layout == "flat":
        (folder / "src" / "meters").rename(folder / "meters")
    git(folder, "init", "-q", "-b", "main")
    commit(folder, "base")
    (source,) = folder.glob("**/meters/__init__.py")
    slow = "        for _ in range(5000): pass\n        if func is"
    source.write_text(source.read_text().replace("        if func is", slow))
    return folder


def environment(folder, first_on_path=None):
    """A virtual environment that sees this one's packages, after those of ``first_on_path``."""
    venv.create(folder, symlinks=True)
    paths = [first_on_path, sysconfig.get_path("purelib")]
    site = next(folder.glob("lib/python*/site-packages"))
    write(site / "borrowed.pth", "".join(f"{path}\n" for path in paths if path))
    return folder
