"""A commit's files laid over the installed package, which lends only what its build made."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections import defaultdict
from itertools import accumulate
from pathlib import Path, PurePosixPath

from ..base.errors import InputError
from ..base.storage import cache_dir
from ..base.text import code
from ..workers.launcher import bytecode_dir
from .git import SUBMODULE, SYMLINK, Checkout, Tree, blob_id
from .installation import Installation
from .native import is_native

# Written by the build, and needed even where the repository has no ignore rule for them.
_GENERATED = ("version.py", "_version.py")
# The few sources that PyTorch tracks here are left out, so that the folder can be lent whole.
_LIBRARIES = "torch/lib/"
# One overlay of torch takes about 70 MB with its bytecode.
_KEPT_OVERLAYS, _MOST_OVERLAYS = 10, 30
_PARTIAL = "partial-"
# A run touches its overlays at every round, so one idle for this long belongs to no run.
_IN_USE_S = 3600


def possible_prefixes(package: str) -> tuple[str, ...]:
    """Where a repository may keep the package: the flat layout, then the ``src`` one."""
    return (f"{package}/", f"src/{package}/")


def package_prefix(tree: Tree, package: str) -> str | None:
    """The package's folder in this tree."""
    prefixes = possible_prefixes(package)
    return next((prefix for prefix in prefixes if f"{prefix}__init__.py" in tree), None)


def create_overlay(checkout: Checkout, tree: Tree, prefix: str, installed: Installation) -> Path:
    """The folder that holds the overlaid package, checked file by file against ``tree``."""
    own = {
        path.removeprefix(prefix): entry
        for path, entry in tree.items()
        if path.startswith(prefix) and entry.mode != SUBMODULE and not path.startswith(_LIBRARIES)
    }
    links = _links(_lenders(checkout, own, prefix, installed))
    recipe = [sorted((name, entry.object_id) for name, entry in own.items()), sorted(links.items())]
    # Names of one length: a path's length moves the heap, and with it the timings.
    key = hashlib.sha256(ascii([installed.package, recipe]).encode()).hexdigest()[:20]
    overlay = cache_dir().resolve() / "overlays" / key
    try:
        if not _intact(overlay / installed.package, own, links):
            _build(overlay, installed.package, checkout, own, links)
        overlay.touch()
        _prune(overlay.parent)
    except OSError as error:
        raise InputError(
            f"Cannot prepare the commit in {code(overlay.parent)}: {error.strerror}. "
            "Set `DISPATCHBENCH_CACHE` to a folder that can take it."
        ) from error
    return overlay


def _lenders(
    checkout: Checkout, own: Tree, prefix: str, installed: Installation
) -> dict[str, Path | None]:
    """For each file's name, the installed folder that lends it, or None where none may.

    Only products of the build are lent. Any other installed file is some other commit's source,
    and must not stand in for one that this commit lacks.
    """
    tracked = {path.removeprefix(prefix) for path in checkout.tracked_now(prefix)}
    absent = installed.files.keys() - own.keys() - tracked
    sources = (name for name in own if not is_native(prefix + name, installed.package))
    source_kinds = {PurePosixPath(name).suffix for name in sources} - {""}
    doubtful = {
        name
        for name in absent
        if PurePosixPath(name).suffix in source_kinds and name not in _GENERATED
    }
    ignored = checkout.ignored([prefix + name for name in doubtful])
    lent = absent - {name for name in doubtful if prefix + name not in ignored}
    return {
        name: installed.files[name] if name in lent else None
        for name in own.keys() | installed.files.keys()
        if name in lent or not (prefix + name).startswith(_LIBRARIES)
    }


def _links(lenders: dict[str, Path | None]) -> dict[str, Path]:
    """The symlinks that lend the files, each to the largest folder that can be lent whole.

    A library finds its neighbours by paths such as ``$ORIGIN/../../nvidia``, which lead to the
    right place only from the folder that it was installed in.
    """

    def from_the_top(name: str) -> list[str]:
        return list(accumulate(name.split("/"), "{}/{}".format))

    lenders_below: dict[str, set[Path | None]] = defaultdict(set)
    for name, lender in lenders.items():
        for path in from_the_top(name):
            lenders_below[path].add(lender)
    links = {}
    for name, lender in lenders.items():
        if lender is not None:
            whole = [path for path in from_the_top(name) if lenders_below[path] == {lender}]
            links.update({path: lender / path for path in whole[:1]})
    return links


def _intact(package: Path, own: Tree, links: dict[str, Path]) -> bool:
    try:
        for name, entry in own.items():
            file = package / name
            content = os.fsencode(os.readlink(file)) if entry.mode == SYMLINK else file.read_bytes()
            if blob_id(content, entry.object_id) != entry.object_id:
                return False
        return all((package / name).readlink() == source for name, source in links.items())
    except OSError:
        return False


def _build(
    overlay: Path, package: str, checkout: Checkout, own: Tree, links: dict[str, Path]
) -> None:
    """Build it aside and move it into place, so that a killed run leaves no half of one."""
    overlay.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=overlay.parent) as scratch:
        new = Path(scratch, "new")
        symlinks: dict[str, Path] = {}
        for name, content in checkout.contents(own):
            if own[name].mode == SYMLINK:
                symlinks[name] = Path(os.fsdecode(content))
            else:
                _in_new_folder(new / package / name).write_bytes(content)
        # Links come last, so that no file is written through one.
        for name, source in {**symlinks, **links}.items():
            _in_new_folder(new / package / name).symlink_to(source)
        # auditwheel puts a wheel's borrowed libraries beside the package, not in it.
        for beside in {source.parent.with_name(f"{package}.libs") for source in links.values()}:
            if beside.is_dir() and not (new / beside.name).exists():
                (new / beside.name).symlink_to(beside)

        # Another run may have laid the same commit meanwhile, and be using it.
        if not _intact(overlay / package, own, links):
            _remove(overlay)
            try:
                new.rename(overlay)
            except OSError:
                if not _intact(overlay / package, own, links):
                    raise


def _in_new_folder(file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


def _prune(overlays: Path) -> None:
    last_used = {}
    for overlay in overlays.iterdir():
        with contextlib.suppress(FileNotFoundError):
            last_used[overlay] = overlay.stat().st_mtime
    for rank, overlay in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True)):
        idle = last_used[overlay] < time.time() - _IN_USE_S
        spare = rank >= _KEPT_OVERLAYS or overlay.name.startswith(_PARTIAL)
        if (idle and spare) or rank >= _MOST_OVERLAYS:
            _remove(overlay)


def _remove(overlay: Path) -> None:
    shutil.rmtree(overlay, ignore_errors=True)
    shutil.rmtree(bytecode_dir() / overlay.relative_to(overlay.anchor), ignore_errors=True)


lay = create_overlay  # Its name in release a37eac1.
