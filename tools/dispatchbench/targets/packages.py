"""Finding the top-level packages and modules that a repository tracks."""

import re
import sys
from collections import Counter
from collections.abc import Iterable

from .git.checkout import Checkout

# These hold code that uses the library. A cases file may import its helpers from them, and those
# must be the same on both sides.
_USERS = {"test", "tests", "benchmark", "benchmarks", "example", "examples", "doc", "docs"}
_OURS = {"asv_runner", "dispatchbench"}
_TOP_LEVEL = re.compile(r"(?:src/)?(\w+)(?:(\.py)|(/__init__\.py)|/.*\.py)")


def possible_prefixes(package: str) -> tuple[str, ...]:
    """Return the package's folder in the flat layout, and in the ``src`` layout."""
    return (f"{package}/", f"src/{package}/")


def top_level_names(paths: Iterable[str]) -> dict[str, str]:
    """Map each importable name to "package", "module", or "folder" if it has no `__init__.py`."""
    names: dict[str, str] = {}
    for found in filter(None, map(_TOP_LEVEL.fullmatch, paths)):
        if found[1] not in sys.stdlib_module_names and found[1] not in _OURS:
            kind = "module" if found[2] else "package" if found[3] else "folder"
            names[found[1]] = max(kind, names.get(found[1], ""))
    return names


def library_packages(paths: Iterable[str], package: str) -> dict[str, str]:
    """Map the package under test, and each package that is tracked beside it, to its folder."""
    inits = {path for path in paths if path.endswith("/__init__.py")}
    names = (name for name, kind in top_level_names(inits).items() if kind == "package")
    return {
        name: prefix
        for name in sorted({package, *names} - (_USERS - {package}))
        for prefix in reversed(possible_prefixes(name))
        if f"{prefix}__init__.py" in inits
    }


def library_in(checkout: Checkout) -> str | None:
    """Return the package in which most files import torch. PyTorch and dispatchbench have none."""
    paths = checkout.working_files("*/__init__.py")
    packages = library_packages(paths, "torch")
    if not packages or "torch" in packages or "tools/dispatchbench/__init__.py" in paths:
        return None
    folders = (f"{folder}*.py" for folder in packages.values())
    users = checkout.files_matching("^[[:space:]]*(import|from) torch([^_[:alnum:]]|$)", *folders)
    counts = Counter(name for name, at in packages.items() for p in users if p.startswith(at))
    return counts.most_common(1)[0][0] if counts else None
