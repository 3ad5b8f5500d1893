"""Finding the packages that a repository tracks, wherever it keeps them.

A package is an outermost folder with an `__init__.py`. Its import name is the end of its path, and
the rest is its import root: `src/acme/qty/` is `acme.qty` in the root `src/`.
"""

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate

from .git.checkout import Checkout

_INIT = "/__init__.py"
# These hold code that uses the library. A cases file may import its helpers from them, and those
# must be the same on both sides.
_USERS = {"test", "tests", "benchmark", "benchmarks", "example", "examples", "doc", "docs"}
# The packages below these are not the library's own, and are used only if the user names them.
_ELSEWHERE = re.compile(
    rf"(^|/)({'|'.join(_USERS)}|bench|tutorials|third_?party|3rdparty|_?vendor(ed)?|extern(al)?"
    r"|build|site-packages|node_modules|\.[^/]*)/"
)
_OURS = {"asv_runner", "dispatchbench"}
# A folder with this file is a copy of our suite, to which the user adds asv benchmarks.
_SUITE_FILE = "normalised.py"
_SOURCE_FOLDERS = {"src", "source", "python", "py", "lib"}
PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_TOP_LEVEL = re.compile(r"(\w+)(?:(\.py)|(/__init__\.py)|/.*\.py)")
_IMPORTS = "^[[:space:]]*(>>> )?(import|from) {}([^_[:alnum:]]|$)"


def package_path(package: str) -> str:
    return package.replace(".", "/")


def import_root(package: str, prefix: str) -> str:
    """Return the folder that `sys.path` would need, for the package in the folder ``prefix``."""
    return prefix.removesuffix(f"{package_path(package)}/")


def import_roots(prefixes: dict[str, str]) -> list[str]:
    return sorted({"", "src/", *(import_root(*each) for each in prefixes.items())})


def folders_above(prefix: str) -> list[str]:
    """Return the folders that contain this one, starting with "" for the repository's top."""
    return ["", *accumulate(f"{part}/" for part in prefix.split("/")[:-2])]


def package_prefix(paths: Iterable[str], package: str) -> str | None:
    """Return the package's folder. Of several, choose the shallowest that is the library's own."""
    own, folders = f"{package_path(package)}/", _package_folders(paths)
    if package == "torch":
        # Many libraries have a folder of this name, for their PyTorch backend.
        return next((folder for folder in (own, f"src/{own}") if folder in folders), None)
    fitting = (folder for folder in folders if f"/{folder}".endswith(f"/{own}"))
    return min(
        fitting,
        key=lambda f: (bool(_ELSEWHERE.search(import_root(package, f))), f.count("/"), f),
        default=None,
    )


def library_packages(paths: Collection[str], package: str) -> dict[str, str]:
    """Map the package under test, and each package that is tracked beside it, to its folder."""
    prefix = package_prefix(paths, package)
    root = import_root(package, prefix or "")
    projects, found = _project_folders(paths), {package: prefix} if prefix else {}
    namespace = f"{root}{package.partition('.')[0]}/"
    for folder in _package_folders(paths):
        start = _certain_root(folder, projects)
        if folder.startswith(namespace) or folders_above(folder)[-1] == root:
            start = root
        elif _ELSEWHERE.search(folder) or (folder != _below(start, folder) and not _is_src(start)):
            continue
        name = folder.removeprefix(start).rstrip("/").replace("/", ".")
        is_user = name.rpartition(".")[2] in _USERS or folder + _SUITE_FILE in paths
        if folder != prefix and _is_importable(name) and not is_user:
            found.setdefault(name, folder)
    if package == "torch":
        found.pop("tools", None)  # It only builds PyTorch, and users have their own.
    return dict(sorted(found.items()))


def top_level_names(paths: Collection[str], roots: Iterable[str] = ("", "src/")) -> dict[str, str]:
    """Map each importable name to "package", "module", or "folder" if it has no `__init__.py`."""
    names: dict[str, str] = {}
    inside = (path.removeprefix(root) for root in roots for path in paths if path.startswith(root))
    matches = filter(None, map(_TOP_LEVEL.fullmatch, inside))
    for name, is_module, is_package in {found.groups() for found in matches}:
        if _is_importable(name):
            kind = "module" if is_module else "package" if is_package else "folder"
            names[name] = max(kind, names.get(name, ""))
    return dict(sorted(names.items()))


def working_paths(checkout: Checkout) -> list[str]:
    """List the working tree's files that say where its packages are."""
    patterns = (f"*{name}" for name in (_INIT, f"/{_SUITE_FILE}", *PROJECT_FILES))
    return [path for path in checkout.working_files(*patterns) if (checkout.root / path).exists()]


def library_in(checkout: Checkout) -> str | None:
    """Return the package in which most files import torch. PyTorch and dispatchbench have none."""
    paths = working_paths(checkout)
    if package_prefix(paths, "torch") or "tools/dispatchbench/__init__.py" in paths:
        return None
    projects = _project_folders(paths)
    candidates = {
        folder: names
        for folder in _package_folders(paths)
        if not _ELSEWHERE.search(folder) and (names := _possible_names(folder, projects))
        if folder + _SUITE_FILE not in paths
    }
    patterns = [f"{folder}*.py" for folder in candidates]
    users = checkout.files_matching(_IMPORTS.format("torch"), *patterns) if patterns else []
    counts = Counter(folder for folder in candidates for path in users if path.startswith(folder))
    if not counts:
        return None
    # A folder of scripts or recipes may import torch more often than the package that they use.
    likely = [f for f in counts if f == _below(_certain_root(f, projects), f)]
    likely += [f for f in counts if _is_imported(checkout, candidates[f])]
    folder = max(likely or counts, key=counts.__getitem__)
    names = candidates[folder]
    return next((name for name in names if _is_imported(checkout, [name])), names[0])


def _package_folders(paths: Iterable[str]) -> list[str]:
    """Return the outermost folders with an `__init__.py`, shallowest first."""
    folders = {path.removesuffix(_INIT[1:]) for path in paths if path.endswith(_INIT)}
    # `src/__init__.py` does not make `src` a part of the names of the packages in it.
    folders -= {"src/"} if any(folders_above(folder)[-1] == "src/" for folder in folders) else set()
    outermost = (folder for folder in folders if folders.isdisjoint(folders_above(folder)))
    return sorted(outermost, key=lambda folder: (folder.count("/"), folder))


def _project_folders(paths: Iterable[str]) -> set[str]:
    parts = (path.rpartition("/") for path in paths if path.endswith(PROJECT_FILES))
    return {folder + slash for folder, slash, name in parts if name in PROJECT_FILES}


def _certain_root(folder: str, projects: Collection[str]) -> str:
    """Return the deepest folder above a package that cannot be a part of its import name."""
    return [
        above
        for above in folders_above(folder)
        if above in projects or _is_src(above) or not _last_name(above).isidentifier()
    ][-1]


def _possible_names(folder: str, projects: Collection[str]) -> list[str]:
    """Return the import names that a package may have, the most likely first."""
    root = _certain_root(folder, projects)
    parts = folder.removeprefix(root).split("/")[:-1]
    names = [".".join(parts[start:]) for start in range(len(parts))]
    # What lies between a source folder and a package is a namespace. Elsewhere it seldom is.
    ordered = names if _is_src(root) else names[::-1]
    return [name for name in ordered if _is_importable(name) and name != "torch"]


def _is_imported(checkout: Checkout, names: list[str]) -> bool:
    """Check whether the repository's code or documentation imports one of these names."""
    forms = [name.replace(".", r"\.") for name in names]
    forms += [r"{} import {}".format(*name.rsplit(".", 1)) for name in names if "." in name]
    regex = _IMPORTS.format(f"({'|'.join(forms)})")
    return bool(checkout.files_matching(regex, "*.py", "*.md", "*.rst"))


def _is_importable(name: str) -> bool:
    top = name.partition(".")[0]
    is_taken = top in sys.stdlib_module_names or top in _OURS
    return all(map(str.isidentifier, name.split("."))) and not is_taken


def _is_src(folder: str) -> bool:
    return _last_name(folder) in _SOURCE_FOLDERS


def _last_name(folder: str) -> str:
    return folder.rstrip("/").rpartition("/")[2]


def _below(root: str, folder: str) -> str:
    """Return where the folder would be if it were directly in ``root``."""
    return f"{root}{_last_name(folder)}/"
