"""Checkouts and environments for tests to work on."""

import sysconfig
import venv

from validation.torch_repo import git, write


def snapshot(*folders):
    """Every file's size and time of change, to show that nothing was written."""
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in paths}


def clone(repo, folder):
    git(repo, "clone", "-q", "--shared", str(repo), str(folder))
    return folder


def environment(folder, first_on_path=None):
    """A virtual environment that sees this one's packages, after those of ``first_on_path``."""
    venv.create(folder, symlinks=True)
    paths = [first_on_path, sysconfig.get_path("purelib")]
    site = next(folder.glob("lib/python*/site-packages"))
    write(site / "borrowed.pth", "".join(f"{path}\n" for path in paths if path))
    return folder
