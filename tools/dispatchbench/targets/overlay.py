"""Creating overlays: a commit's files at their own paths, plus symlinks to build products."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..base.errors import InputError
from ..base.storage import cache_dir
from ..base.text import code
from ..workers.launcher import bytecode_dir
from .git.checkout import EXECUTABLE, SUBMODULE, SYMLINK, Checkout, Entry, Tree, blob_id, made_entry
from .installation import Installation, bundled_libraries, files_in
from .native import is_native
from .outside_files import outside_files
from .packages import import_root
from .versions import GENERATED, version_files

# The few sources that PyTorch tracks here are omitted, so that one symlink can cover the folder.
_LIBRARIES = "torch/lib/"
_NINJA = "/build.ninja"
# One overlay of torch takes about 70 MB with its bytecode.
_KEPT_OVERLAYS, _MOST_OVERLAYS = 10, 30
# Each overlay inherits its bytecode, so the last few have nearly all that was ever compiled.
_BYTECODE_CANDIDATES = 3
_PARTIAL = "partial-"
_NAME_LENGTH, _SHORTEST_NAME = 48, 16
# A run touches its overlays in every round, so an overlay that is idle for this long is unused.
_IN_USE_S = 3600


def package_files(tree: Tree, prefix: str) -> Tree:
    """Return the files that an overlay takes from git, by their paths inside the package."""
    return {
        path.removeprefix(prefix): entry
        for path, entry in tree.items()
        if path.startswith(prefix) and entry.mode != SUBMODULE and not path.startswith(_LIBRARIES)
    }


def build_products(
    checkout: Checkout,
    tree: Tree,
    prefix: str,
    installed: Installation,
    wanted: Callable[[str], bool] = bool,
) -> dict[str, Path]:
    """Return the installed files that an overlay links to, by their paths inside the package."""
    providers = _providers(checkout, package_files(tree, prefix), prefix, installed)
    return {name: folder / name for name, folder in providers.items() if folder and wanted(name)}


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
        providers = _providers(checkout, own, folder, each)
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
        if not _intact(overlay, files, links):
            _build(overlay, prefix, checkout, files, links)
        overlay.touch()
        _prune(overlay.parent)
    except OSError as error:
        raise InputError(
            f"Cannot prepare the commit in {code(overlay.parent)}: {error.strerror}. "
            "Set `DISPATCHBENCH_CACHE` to a writable folder with free space."
        ) from error
    return overlay


def _providers(
    checkout: Checkout, files: Tree, prefix: str, installed: Installation
) -> dict[str, Path | None]:
    """Map each file to the installed folder that provides it, or to None if it is not linked.

    Only build products are linked. Any other installed file is a source from another commit,
    and must not replace a file that this commit lacks.
    """
    tracked = {path.removeprefix(prefix) for path in checkout.tracked_now(prefix)}
    # torch builds such a folder when it is first needed, and would rebuild it through the links.
    on_demand = tuple(n.removesuffix(_NINJA) + "/" for n in installed.files if n.endswith(_NINJA))
    # What lies behind one of the commit's own symlinks is for that link to provide.
    left_out = (*on_demand, *(f"{name}/" for name, entry in files.items() if entry.mode == SYMLINK))
    absent = {
        n for n in installed.files.keys() - files.keys() - tracked if not n.startswith(left_out)
    }
    sources = (name for name in files if not is_native(prefix + name, installed.package))
    suffixes = tuple({os.path.splitext(name)[1] for name in sources} - {""})
    # Version files are needed even if the repository does not ignore them.
    source_like = {name for name in absent if name.endswith(suffixes)} - {*GENERATED}
    ignored = checkout.ignored([prefix + name for name in source_like])
    linked = absent - {name for name in source_like if prefix + name not in ignored}
    return {
        name: installed.files[name] if name in linked else None
        for name in files.keys() | installed.files.keys()
        if name in linked or not (prefix + name).startswith(_LIBRARIES)
    }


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
    earlier = [each for each in _last_used(overlay.parent) if os.path.isdir(each / prefix)]
    with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=overlay.parent) as scratch:
        new = Path(scratch, "new")
        _make_folders(new, [*files, *links])
        symlinks: dict[str, Path] = {}
        for name, content in _contents(checkout, files, earlier[:1]):
            if files[name].mode == SYMLINK:
                symlinks[name] = Path(os.fsdecode(content))
            else:
                _write(f"{new}/{name}", files[name], content)
        # Symlinks are created last, so that no file is written through one.
        for name, source in {**symlinks, **links}.items():
            (new / name).symlink_to(source)

        # Another run may have created the same overlay in the meantime, and may be using it.
        if not _intact(overlay, files, links):
            _remove(overlay)
            try:
                new.rename(overlay)
            except OSError:
                if not _intact(overlay, files, links):
                    raise
            _share_bytecode(overlay, prefix, earlier)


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
    # Python reuses bytecode if the source's time matches, so derive it from the hash.
    os.utime(path, (int(entry.object_id[:8], 16) // 2,) * 2)


def _share_bytecode(overlay: Path, prefix: str, earlier: list[Path]) -> None:
    """Link a recent overlay's bytecode, so that only changed files are compiled."""
    folders = (_bytecode(other) / prefix for other in earlier)
    recent = islice(filter(os.path.isdir, folders), _BYTECODE_CANDIDATES)
    if listings := {folder: files_in(folder) for folder in recent}:
        source, own = max(listings, key=lambda f: len(listings[f])), _bytecode(overlay) / prefix
        with contextlib.suppress(OSError):
            _make_folders(own, listings[source])
        for name in listings[source]:
            with contextlib.suppress(OSError):
                os.link(f"{source}/{name}", f"{own}/{name}")


def _bytecode(overlay: Path) -> Path:
    return bytecode_dir() / overlay.relative_to(overlay.anchor)


def _make_folders(top: Path, names: Iterable[str]) -> None:
    for folder in {name.rpartition("/")[0] for name in names}:
        os.makedirs(f"{top}/{folder}", exist_ok=True)


def _last_used(overlays: Path) -> dict[Path, float]:
    """Return when each overlay was last used, the most recent first."""
    times = {}
    for overlay in overlays.iterdir():
        with contextlib.suppress(FileNotFoundError):
            times[overlay] = overlay.stat().st_mtime
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def _prune(overlays: Path) -> None:
    for rank, (overlay, used) in enumerate(_last_used(overlays).items()):
        idle = used < time.time() - _IN_USE_S
        surplus = rank >= _KEPT_OVERLAYS or overlay.name.startswith(_PARTIAL)
        if (idle and surplus) or rank >= _MOST_OVERLAYS:
            _remove(overlay)


def _remove(overlay: Path) -> None:
    if not overlay.is_dir():
        overlay.unlink(missing_ok=True)
    shutil.rmtree(overlay, ignore_errors=True)
    shutil.rmtree(_bytecode(overlay), ignore_errors=True)
