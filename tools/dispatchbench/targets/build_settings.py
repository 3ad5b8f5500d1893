"""Reducing a build's settings file to the part that can affect the binaries.

Whatever is not known to be harmless is kept, because a needless build is better than a wrong time.
"""

import ast
import configparser
import contextlib
import re
from collections.abc import Callable
from typing import Any

import msgspec

_SETUP_METADATA = re.compile(
    r"name|version|(long_)?description.*|(author|maintainer)(_email)?|(download_)?url|license.*"
    r"|project_urls|keywords|classifiers|platforms|(install|python)_requires|(extras|tests)_require"
    r"|entry_points|scripts|packages|py_modules|(include_|exclude_)?package_data|zip_safe"
)
_VERSION_NAME = re.compile(r"_*(package_)?version_*", re.IGNORECASE)
_PYPROJECT_TABLES = (
    "build-system",
    *("tool.cython", "tool.maturin", "tool.meson-python", "tool.py-build-cmake"),
    *("tool.hatch.build", "tool.pdm.build", "tool.poetry.build", "tool.scikit-build"),
    *("tool.distutils", "tool.setuptools-rust"),
    *("tool.setuptools.cmdclass", "tool.setuptools.ext-modules"),
)
# These keys of `tool.scikit-build` say where the version comes from and what an sdist holds.
_SCIKIT_BUILD_METADATA = ("metadata", "sdist")
_CARGO_BUILD_KEYS = ("build", "edition", "links")


def significant(file_name: str, content: bytes) -> bytes:
    """Return the part that matters, or all of a file that cannot be parsed."""
    with contextlib.suppress(SyntaxError, ValueError, configparser.Error, msgspec.DecodeError):
        return ascii(REDUCERS[file_name](content)).encode()
    return content


def _setup_script(content: bytes) -> str:
    module = ast.parse(content)
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            node.keywords = [k for k in node.keywords if not _SETUP_METADATA.fullmatch(k.arg or "")]
    names = (node for node in ast.walk(module) if isinstance(node, ast.Name))
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)}

    def is_metadata(statement: ast.stmt) -> bool:
        """Detect a docstring, a version number, or a constant that only the metadata used."""
        match statement:
            case ast.Expr(ast.Constant()):
                return True
            case ast.Assign([ast.Name(name)], value):
                literal = not any(isinstance(node, ast.Call) for node in ast.walk(value))
                return literal and (name not in used or bool(_VERSION_NAME.fullmatch(name)))
        return False

    module.body = [statement for statement in module.body if not is_metadata(statement)]
    return ast.unparse(module)


def _setup_config(content: bytes) -> object:
    config = configparser.RawConfigParser()
    config.read_string(content.decode())
    return {name: dict(config[name]) for name in config if name.startswith("build")} or None


def _pyproject(content: bytes) -> object:
    document, kept = msgspec.toml.decode(content), {}
    for name in _PYPROJECT_TABLES:
        table: Any = document
        for key in name.split("."):
            table = table.get(key) if isinstance(table, dict) else None
        if name == "tool.scikit-build" and isinstance(table, dict):
            table = {k: v for k, v in table.items() if k not in _SCIKIT_BUILD_METADATA}
        if table:
            kept[name] = table
    return kept or None


def _cargo_manifest(content: bytes) -> object:
    document = msgspec.toml.decode(content)
    for table in (document, document.get("workspace", {})):
        table.pop("lints", None)
        package = table.get("package", {})
        table["package"] = {key: package[key] for key in _CARGO_BUILD_KEYS if key in package}
    return document


def _cargo_lock(content: bytes) -> object:
    """Keep the dependencies. The repository's own crates have no source."""
    return [crate for crate in msgspec.toml.decode(content).get("package", []) if "source" in crate]


def _without_project_version(content: bytes) -> bytes:
    """Remove the number from CMake's `project(NAME VERSION 1.2)`, or from Meson's equivalent."""
    return re.sub(rb"(?i)(\bproject\s*\([^)]*?\bversion[\s:]+)[^\s,)]+", rb"\1", content)


REDUCERS: dict[str, Callable[[bytes], object]] = {
    "setup.py": _setup_script,
    "setup.cfg": _setup_config,
    "pyproject.toml": _pyproject,
    "Cargo.toml": _cargo_manifest,
    "Cargo.lock": _cargo_lock,
    "CMakeLists.txt": _without_project_version,
    "meson.build": _without_project_version,
}
NOTHING = ascii(None).encode()
"""What ``significant`` returns for a file without any build setting."""
