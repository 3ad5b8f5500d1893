"""The ``asv.conf.json`` that `init` writes, which holds no path of one machine."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from .errors import InputError
from .process import package_dir
from .storage import data_dir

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
        **{f"{kind}_dir": f"{_DATA}/{kind}" for kind in ("results", "html", "env")},
        _OURS: {"package": package, **({"cases": relative(cases)} if cases else {})},
    }


def expand(path: str, folder: Path) -> str:
    """``folder`` holds the file. Each such folder has its own data, as it would with asv alone."""
    if path == _SUITE:
        return str(package_dir("dispatchbench.suite"))
    if not path.startswith(_DATA):
        return path
    home = folder.resolve()
    key = hashlib.sha256(os.fsencode(home)).hexdigest()[:8]
    return str(data_dir() / "asv" / f"{home.name}-{key}") + path.removeprefix(_DATA)


def chosen(conf: object, setting: str) -> str | None:
    """Our own part of asv's configuration, unless the variable of that name overrides it."""
    ours = getattr(conf, _OURS, {})
    if not isinstance(ours, dict) or not isinstance(ours.get(setting, ""), str):
        raise InputError(
            f'In asv\'s configuration, `{_OURS}` must be like `{{"package": "torch"}}`.'
        )
    return None if os.environ.get(f"DISPATCHBENCH_{setting.upper()}") else ours.get(setting)
