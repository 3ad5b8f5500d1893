"""A copy of a commit to build in, and a Python environment that the build can install into."""

import os
import re
import shutil
import site
import sysconfig
import venv
from pathlib import Path

from ...base.errors import InputError
from ...base.text import code
from ..git.checkout import EXECUTABLE, SUBMODULE, SYMLINK, Checkout, Tree, environ_outside_hooks
from .current import is_inside


def copy_tree(checkout: Checkout, commit: str, tree: Tree, folder: Path) -> None:
    """Check out ``commit`` in a new repository, and then make its files those of ``tree``.

    Builds ask git for versions, so the copy is a repository. It borrows the checkout's objects.
    """
    committed = checkout.tree(commit)
    checkout.fetch_missing(e.object_id for e in committed.values() if e.mode != SUBMODULE)
    folder.mkdir(parents=True, exist_ok=True)
    copy, hashes = Checkout(folder), checkout.output("rev-parse", "--show-object-format")
    copy.output("init", "--quiet", "--template=", f"--object-format={hashes}")
    original = checkout.root / checkout.output("rev-parse", "--git-common-dir")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(original / "objects"))
    if (original / "shallow").exists():
        shutil.copyfile(original / "shallow", folder / ".git/shallow")
    tags = checkout.output("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (folder / ".git/packed-refs").write_bytes(os.fsencode(tags and f"{tags}\n"))
    copy.output("-c", f"core.hooksPath={os.devnull}", "checkout", "--quiet", "--detach", commit)

    edits = {
        path: e for path, e in tree.items() if e != committed.get(path) and e.mode != SUBMODULE
    }
    for path in (committed.keys() - tree.keys()) | edits.keys():
        if (file := folder / path).is_symlink() or file.is_file():
            file.unlink()
    for path, content in checkout.contents(edits):
        (file := folder / path).parent.mkdir(parents=True, exist_ok=True)
        if edits[path].mode == SYMLINK:
            file.symlink_to(os.fsdecode(content))
        else:
            file.write_bytes(content)
            file.chmod(0o755 if edits[path].mode == EXECUTABLE else 0o644)
    for path, entry in tree.items():
        # A submodule that is not checked out stays empty, and the build may fetch it itself.
        if entry.mode == SUBMODULE and (checkout.root / path / ".git").exists():
            _copy_submodule(checkout, path, entry.object_id, folder / path)


def _copy_submodule(parent: Checkout, path: str, object_id: str, folder: Path) -> None:
    module = Checkout(parent.root / path)
    if commit := module.find_commit(object_id):
        copy_tree(module, commit, module.tree(commit), folder)
    elif (now := parent.working_entry(path, object_id)) and now.object_id == object_id:
        commit = module.commit("HEAD")
        copy_tree(module, commit, module.with_edits(commit, module.changed_paths()), folder)
    else:
        raise InputError(
            f"The submodule {code(path)} lacks the commit {code(object_id[:12])}, which the build "
            f"needs. Run `git fetch` in {code(module.root)}."
        )


def layered_environment(folder: Path, package: str, root: Path) -> tuple[dict[str, str], Path]:
    """Create an environment that imports from the user's, but that installs into ``folder``.

    `pip install -e .` would otherwise point the user's environment at the scratch copy. Return
    the variables that activate the environment, and its site-packages.
    """
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    lines = []
    own = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
    for directory in map(Path, own):
        lines.append(os.fsencode(directory))
        for file in sorted(directory.glob("*.pth")):
            # The package's own link would make the build import from the user's checkout.
            if package.replace(".", "_") not in re.sub("[-.]", "_", file.name):
                lines += _search_paths(file, root)
    (packages / "dispatchbench.pth").write_bytes(b"\n".join(lines))

    environ = environ_outside_hooks()
    on_path = (Path(p) for p in environ.pop("PYTHONPATH", "").split(os.pathsep) if p)
    if kept := [str(p) for p in on_path if p.is_absolute() and not is_inside(p.resolve(), root)]:
        environ["PYTHONPATH"] = os.pathsep.join(kept)
    programs = [str(folder / "bin"), sysconfig.get_path("scripts"), environ.get("PATH", os.defpath)]
    environ.update(
        PATH=os.pathsep.join(programs),
        VIRTUAL_ENV=str(folder),
        PIP_PYTHON=str(folder / "bin" / "python"),
    )
    return environ, packages


def _search_paths(file: Path, root: Path) -> list[bytes]:
    """Return a `.pth` file's imports, and its folders apart from those in the checkout."""
    lines = []
    for line in file.read_bytes().splitlines():
        if line.startswith(b"import"):
            lines.append(line)
        elif line.strip() and not line.startswith(b"#"):
            folder = (file.parent / os.fsdecode(line.rstrip())).resolve()
            lines += [os.fsencode(folder)] * (not is_inside(folder, root))
    return lines
