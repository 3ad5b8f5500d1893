"""What installing a library would have made, for one that reads its own version at import."""

import ast
import configparser
import contextlib
from collections.abc import Collection
from posixpath import basename
from typing import Any

import msgspec

from .git.checkout import Checkout, Tree
from .packages import PROJECT_FILES, folders_above

GENERATED = ("version.py", "_version.py")
"""A build writes these files into a package."""
_UNKNOWN = "0.0.0"
# These are the names that setuptools-scm and hatch-vcs define.
_VERSION_FILE = f"""\
__version__ = version = {_UNKNOWN!r}
__version_tuple__ = version_tuple = (0, 0, 0)
__commit_id__ = commit_id = git_version = None
""".encode()


def version_files(checkout: Checkout, prefix: str, present: Collection[str]) -> dict[str, bytes]:
    """Return a stand-in for each version file that git ignores, and that nothing has generated."""
    absent = [prefix + name for name in GENERATED if name not in present]
    return dict.fromkeys(sorted(checkout.ignored(absent)), _VERSION_FILE)


def project_files(tree: Tree, prefix: str) -> Tree:
    """Return the files that may declare a package's distribution, the nearest to it last."""
    paths = (folder + name for folder in folders_above(prefix) for name in PROJECT_FILES)
    return {path: tree[path] for path in paths if path in tree}


def distributions(checkout: Checkout, tree: Tree, prefixes: dict[str, str]) -> dict[str, str]:
    """Map each name under which a package may look for its metadata to the declared version."""
    found = {}
    for package, prefix in prefixes.items():
        declared: dict[str, Any] = {}
        for path, content in checkout.contents(project_files(tree, prefix)):
            with contextlib.suppress(
                SyntaxError, ValueError, KeyError, configparser.Error, msgspec.DecodeError
            ):
                declared |= _declared(basename(path), content)
        version = declared.get("version")
        is_number = isinstance(version, str) and version[:1].isdigit()
        for name in (package, declared.get("name", package)):
            found[str(name)] = str(version) if is_number else _UNKNOWN
    return found


def _declared(file_name: str, content: bytes) -> dict[str, Any]:
    if file_name == "pyproject.toml":
        document = msgspec.toml.decode(content)
        return {**document.get("tool", {}).get("poetry", {}), **document.get("project", {})}
    if file_name == "setup.cfg":
        config = configparser.RawConfigParser()
        config.read_string(content.decode())
        return dict(config["metadata"])
    nodes = list(ast.walk(ast.parse(content)))
    constants = {
        ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)
    }
    values = {
        str(keyword.arg): constants.get(ast.unparse(keyword.value), keyword.value)
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup"
        for keyword in node.keywords
    }
    return {name: value.value for name, value in values.items() if isinstance(value, ast.Constant)}
