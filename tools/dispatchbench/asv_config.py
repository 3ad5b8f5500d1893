"""The ``asv.conf.json`` that `init` writes, which holds no path of one machine."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from .errors import InputError
from .process import package_dir
from .storage import data_dir, reading
from .text import code

NAME = "asv.conf.json"
_SUITE, _DATA = "{suite}", "{data}"
_OURS = "dispatchbench"


def initial(folder: Path, repo: Path, package: str, cases: Path | None) -> dict[str, Any]:
    """For a file in ``folder``."""

    def relative(path: Path) -> str:
        return os.path.relpath(path.resolve(), folder.resolve())

    return {
        "version": 1,
        "project": package,
        "repo": relative(repo),
        "branches": ["HEAD"],
        "plugins": [".dispatchbench.asv_plugin"],
        "environment_type": "dispatchbench",
        "launch_method": "forkserver",
        "benchmark_dir": _SUITE,
        **{f"{kind}_dir": f"{_DATA}/{package}/{kind}" for kind in ("results", "html", "env")},
        _OURS: {"package": package, **({"cases": relative(cases)} if cases else {})},
    }


def nearest() -> Path | None:
    """The file in this folder, or in one above it within the same checkout."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for file in (folder / NAME, folder / f"{NAME}c"):
            if file.exists():
                return file
        if (folder / ".git").exists():
            break
    return None


def load(file: Path) -> Any:
    # Importing asv takes a quarter of a second, which most commands need not pay.
    from asv.config import Config
    from asv.util import UserError

    with reading(file, "a configuration of asv's"):
        try:
            return Config.load(file)
        except UserError as error:
            raise InputError(f"Cannot use {code(file)}: {code(error)}.") from error


def expand(path: object, folder: Path) -> str:
    """``folder`` holds the file. Each such folder has its own data, as it would with asv alone."""
    if not isinstance(path, str):
        raise InputError(f"In asv's configuration, {code(path)} is not the name of a folder.")
    if path == _SUITE:
        return str(package_dir("dispatchbench.suite"))
    if not path.startswith(_DATA):
        return path
    home = folder.resolve()
    key = hashlib.sha256(os.fsencode(home)).hexdigest()[:8]
    return str(data_dir() / "asv" / f"{home.name}-{key}") + path.removeprefix(_DATA)


def library_around() -> tuple[str | None, Path | None]:
    """The package and the cases file that `init` noted for the checkout that we stand in."""
    file = nearest()
    # Another project's own configuration is none of our business, even if it is damaged.
    if file is None or f'"{_OURS}":'.encode() not in file.read_bytes():
        return None, None
    conf = load(file)
    cases = chosen(conf, "cases")
    return chosen(conf, "package"), file.parent / cases if cases else None


def is_from_init(conf: object) -> bool:
    return hasattr(conf, _OURS)


def chosen(conf: object, setting: str) -> str | None:
    """Our own part of asv's configuration, unless the variable of that name overrides it."""
    ours = getattr(conf, _OURS, {})
    if not isinstance(ours, dict) or not isinstance(ours.get(setting, ""), str):
        raise InputError(
            f'In asv\'s configuration, `{_OURS}` must be like `{{"package": "torch"}}`.'
        )
    return None if os.environ.get(f"DISPATCHBENCH_{setting.upper()}") else ours.get(setting)
