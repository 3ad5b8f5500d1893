"""Creating overlays: a commit's files at their own paths, plus symlinks to build products."""

import contextlib
import hashlib
import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..base.errors import InputError
from ..base.storage import cache_dir
from ..base.text import code
from . import overlay_cache
from .git.checkout import EXECUTABLE, SYMLINK, Checkout, Entry, Tree, blob_id, made_entry
from .installation import Installation, bundled_libraries
from .outside_files import outside_files
from .packages import import_root
from .products import package_files, providers_of
from .versions import version_files

_NAME_LENGTH, _SHORTEST_NAME = 48, 16


def create_overlay(
    checkout: Checkout,
    tree: Tree,
    prefix: str,
    installed: Installation,
    siblings: Sequence[tuple[str, Installation]] = (),
) -> Path:
    """Create or reuse the overlay of ``tree``, and return the folder that is its repository's top.

    ``siblings`` has the prefix and the installation of each of the repository's other packages.
    """
    packages = [(prefix, installed), *siblings]
    files = outside_files(checkout, tree, [folder for folder, _ in packages])
    links: dict[str, Path] = {}
    for folder, each in packages:
        own = package_files(tree, folder)
        providers = providers_of(checkout, own, folder, each)
        files.update({folder + name: entry for name, entry in own.items()})
        # Through a link to a folder, a library that writes beside itself would change the checkout.
        in_checkout = (at.resolve().is_relative_to(checkout.root) for at in each.folders)
        whole_folders = each.package == "torch" or not any(in_checkout)
        linked = _fewest_links(providers) if whole_folders else providers.items()
        links.update({folder + name: provider / name for name, provider in linked if provider})
        for provider in sorted(filter(None, set(providers.values()))):
            if (beside := bundled_libraries(each.package, provider)).is_dir():
                links[import_root(each.package, folder) + beside.name] = beside
        if installed.package != "torch":
            like = own["__init__.py"].object_id
            stand_ins = version_files(checkout, folder, {*own, *filter(providers.get, providers)})
            files.update({path: made_entry(text, like) for path, text in stand_ins.items()})
    recipe = [sorted((name, file.object_id) for name, file in files.items()), sorted(links.items())]
    key = hashlib.sha256(ascii([installed.package, recipe]).encode()).hexdigest()
    # A path's length shifts the heap and so affects timings. The package's path is therefore
    # equally long in all overlays, even if a commit moves the package.
    length = max(_NAME_LENGTH - len(import_root(installed.package, prefix)), _SHORTEST_NAME)
    overlay = cache_dir().resolve() / "overlays" / key[:length]
    try:
        overlay_cache.mark_used(overlay)
        if not _intact(overlay, files, links):
            _build(overlay, prefix, checkout, files, links)
        overlay.touch()
        overlay_cache.prune(overlay.parent)
    except OSError as error:
        raise InputError(
            f"Cannot prepare the commit in {code(overlay.parent)}: {error.strerror}. "
            "Set `DISPATCHBENCH_CACHE` to a writable folder with free space."
        ) from error
    return overlay


def _fewest_links(
    providers: dict[str, Path | None], parent: str = ""
) -> Iterator[tuple[str, Path | None]]:
    """Yield each outermost file or folder that has only one provider, and that provider.

    A shared library finds its dependencies by paths such as ``$ORIGIN/../../nvidia``, which are
    valid only from the folder that it was installed in.
    """
    children: dict[str, dict[str, Path | None]] = defaultdict(dict)
    for name, provider in providers.items():
        child, _, rest = name.partition("/")
        children[child][rest] = provider
    for child, inside in children.items():
        if len(distinct := set(inside.values())) == 1:
            yield parent + child, distinct.pop()
        else:
            inside.pop("", None)  # The commit and the build disagree on whether it is a folder.
            yield from _fewest_links(inside, f"{parent}{child}/")


def _intact(overlay: Path, files: Tree, links: dict[str, Path]) -> bool:
    if any(_verified(overlay, name, entry) is None for name, entry in files.items()):
        return False
    try:
        return all((overlay / name).readlink() == source for name, source in links.items())
    except OSError:
        return False


def _verified(overlay: Path, name: str, entry: Entry) -> bytes | None:
    """Return the content of an overlay's file, but only if it has the entry's hash."""
    path = f"{overlay}/{name}"
    try:
        if entry.mode == SYMLINK:
            content = os.fsencode(os.readlink(path))
        else:
            with open(path, "rb", buffering=0) as file:
                content = file.readall()
    except OSError:
        return None
    return content if blob_id(content, entry.object_id) == entry.object_id else None


def _build(
    overlay: Path, prefix: str, checkout: Checkout, files: Tree, links: dict[str, Path]
) -> None:
    """Build the overlay in a scratch folder first, so that a killed run leaves no partial one."""
    overlay.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=overlay_cache.PARTIAL, dir=overlay.parent) as scratch:
        new = Path(scratch, "new")
        overlay_cache.recycle(overlay.parent, prefix, new)
        kept = _reduce_to(new, files) if new.exists() else set()
        lacking = {name: entry for name, entry in files.items() if name not in kept}
        earlier = overlay_cache.holding(overlay.parent, prefix)
        overlay_cache.make_folders(new, [*lacking, *links])
        symlinks: dict[str, Path] = {}
        for name, content in _contents(checkout, lacking, earlier[:1]):
            if files[name].mode == SYMLINK:
                symlinks[name] = Path(os.fsdecode(content))
            else:
                _write(f"{new}/{name}", files[name], content)
        # Symlinks are created last, so that no file is written through one.
        for name, source in {**symlinks, **links}.items():
            (new / name).symlink_to(source)

        # Another run may have created the same overlay in the meantime, and may be using it.
        if not _intact(overlay, files, links):
            overlay_cache.discard(overlay)
            try:
                new.touch()
                new.rename(overlay)
            except OSError:
                if not _intact(overlay, files, links):
                    raise
            overlay_cache.share_bytecode(overlay, prefix, earlier)


def _contents(checkout: Checkout, files: Tree, earlier: list[Path]) -> Iterator[tuple[str, bytes]]:
    """Yield each file, from an earlier overlay if possible, because git must decompress it.

    The files are copied and never linked, so that a write to one overlay cannot change another.
    """
    lacking = dict(files)
    for other in earlier:
        for name, entry in list(lacking.items()):
            if (content := _verified(other, name, entry)) is not None:
                del lacking[name]
                yield name, content
    yield from checkout.contents(lacking)


def _write(path: str, entry: Entry, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
    if entry.mode == EXECUTABLE:
        os.chmod(path, 0o755)
    os.utime(path, (_mtime(entry),) * 2)


def _mtime(entry: Entry) -> int:
    """Python reuses bytecode if the source's time matches, so derive it from the hash."""
    return int(entry.object_id[:8], 16) // 2


def _reduce_to(folder: Path, files: Tree) -> set[str]:
    """Delete all but the ``files`` that are just as ``_write`` leaves them, and return those."""
    kept = set()
    pending = [""]
    for inside in pending:
        for name in [inside + child for child in os.listdir(f"{folder}/{inside}")]:
            status, entry = os.lstat(f"{folder}/{name}"), files.get(name)
            if stat.S_ISDIR(status.st_mode):
                pending.append(f"{name}/")
            elif (
                entry
                and _looks_written(status, entry)
                and _verified(folder, name, entry) is not None
            ):
                kept.add(name)
            else:
                os.unlink(f"{folder}/{name}")
    # Python would import an empty folder as a namespace package.
    for inside in reversed(pending):
        with contextlib.suppress(OSError):
            os.rmdir(f"{folder}/{inside}")
    return kept


def _looks_written(status: os.stat_result, entry: Entry) -> bool:
    is_own_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    has_mode = bool(status.st_mode & stat.S_IXUSR) == (entry.mode == EXECUTABLE)
    return is_own_file and has_mode and status.st_mtime == _mtime(entry)
