"""Building the library with a C extension, and seeing which build a side gets."""

import subprocess
import sys

from dispatchbench.targets.git.checkout import Checkout
from dispatchbench.targets.resolve import Resolver
from validation.native_repo import PACKAGE, SOURCE
from validation.torch_repo import git

from ...stubs import SUFFIX, compiler

MODULE = f"{PACKAGE}/_native{SUFFIX}"
COMPILE = compiler(SOURCE, MODULE)
ASK = "import sys; sys.path.insert(0, sys.argv[1]); import _native; print(_native.check(()))"


def build(repo, ref=None, flags=()):
    if ref:
        git(repo, "checkout", "-q", ref)
    subprocess.run(compiler(SOURCE, MODULE, *flags), shell=True, cwd=repo, check=True)


def build_with_setuptools(repo, force=True):
    command = [sys.executable, "setup.py", "-q", "build_ext", "--inplace", *["--force"] * force]
    subprocess.run(command, cwd=repo, check=True, capture_output=True)


def resolver(repo, command=None):
    found = Resolver(Checkout.open(repo), PACKAGE)
    found.allow_building(command)
    return found


def rows(repo, *names, command=None):
    """For each side: where its binaries are from, and the constant that was compiled into them."""
    found = resolver(repo, command)
    targets = list(map(found.resolve, names))
    found.check_comparable(targets[0], targets[-1])
    seen = []
    for side in map(found.binaries, targets):
        (file,) = (f / name for name, f in side.installation.files.items() if "_native." in name)
        printed = subprocess.check_output([sys.executable, "-S", "-c", ASK, file.parent])
        seen.append((side.binaries.origin, int(printed)))
    return seen
