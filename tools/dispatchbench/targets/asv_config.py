"""Reading asv's configuration, and creating the machine-independent one that `init` writes."""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from ..base.errors import InputError
from ..base.json_files import reading
from ..base.storage import data_dir, package_dir
from ..base.text import code
from .statements import Statement

NAME = "asv.conf.json"
_SUITE, _DATA = "{suite}", "{data}"
_SECTION = "dispatchbench"


class _Library(msgspec.Struct, frozen=True):
    package: str = ""
    cases: str = ""
    stmt: str | list[str] = []
    setup: str | list[str] = []


class Settings(NamedTuple):
    """Our section of a configuration, without what an environment variable overrides."""

    package: str | None = None
    cases: Path | None = None
    codes: Sequence[str] = ()
    setups: Sequence[str] = ()


class _Fields(msgspec.Struct):
    repo: str
    branches: list[str | None]
    benchmark_dir: str
    results_dir: str
    html_dir: str
    env_dir: str
    dispatchbench: _Library = _Library()


class _Plain(msgspec.Struct):
    """A configuration that asv is certain to accept, as is any that `init` writes."""

    version: Literal[1]
    repo: Annotated[str, msgspec.Meta(min_length=1)]
    branches: Annotated[list[str | None], msgspec.Meta(min_length=1)]
    dispatchbench: dict[str, Any]


def initial(
    folder: Path,
    repo: Path,
    package: str,
    cases: Path | None,
    package_was_found: bool,
    statements: Sequence[Statement],
) -> dict[str, Any]:
    """Return the content of a new configuration file, with paths relative to ``folder``."""

    def relative(path: Path) -> str:
        return os.path.relpath(path.resolve(), folder.resolve())

    section: dict[str, Any] = {} if package_was_found else {"package": package}
    section |= {"cases": relative(cases)} if cases else {}
    if statements:
        section |= {"setup": statements[0].setup, "stmt": [each.code for each in statements]}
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
        _SECTION: section,
    }


def nearest() -> Path | None:
    """Find the configuration in the current folder, or in a parent within the same checkout."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for file in (folder / NAME, folder / f"{NAME}c"):
            if file.exists():
                return file
        if (folder / ".git").exists():
            break
    return None


def load(file: Path) -> Any:
    # Importing asv takes a quarter of a second, and most commands do not need it.
    from asv.config import Config
    from asv.util import UserError

    with reading(file, "an asv configuration"):
        try:
            conf = Config.load(file)
        except UserError as error:
            raise InputError(f"Cannot use {code(file)}: {code(error)}.") from error
    check(conf, file)
    return conf


def check(conf: object, file: Path) -> None:
    """Raise an error that names the field, if one that we depend on has the wrong type."""
    with reading(file, "an asv configuration"):
        msgspec.convert(conf, _Fields, from_attributes=True)


def expand(path: str, folder: Path) -> str:
    """Fill in `{suite}` and `{data}`. Each ``folder`` with a configuration has its own data."""
    if path == _SUITE:
        return str(package_dir("dispatchbench.suite"))
    if not path.startswith(_DATA):
        return path
    home = folder.resolve()
    key = hashlib.sha256(os.fsencode(home)).hexdigest()[:8]
    return str(data_dir() / "asv" / f"{home.name}-{key}") + path.removeprefix(_DATA)


def results_dir(config: Path | None) -> Path:
    """Return the results folder of an asv configuration, by default the nearest one."""
    if (file := config or nearest()) is None:
        raise InputError(
            "Cannot find asv's results. Run this command in the folder of `asv.conf.json`, or pass "
            "`--config FILE` or `--results DIR`."
        )
    return file.parent / expand(load(file).results_dir, file.parent)


def settings_around() -> Settings:
    """Return the settings of the configuration that `init` wrote for the current checkout."""
    file = nearest()
    # Another project's own configuration is ignored, even if it is damaged.
    if file is None or f'"{_SECTION}":'.encode() not in (text := file.read_bytes()):
        return Settings()
    # asv is slow to import, so it reads only a file with comments, omissions or mistakes.
    with contextlib.suppress(msgspec.MsgspecError, ValueError, RecursionError):
        msgspec.json.decode(text, type=_Fields)
        return settings(msgspec.json.decode(text, type=_Plain), file.parent)
    return settings(load(file), file.parent)


def settings(conf: object, folder: Path) -> Settings:
    section = getattr(conf, _SECTION, {})
    package, cases = (
        None if os.environ.get(f"DISPATCHBENCH_{name.upper()}") else section.get(name)
        for name in ("package", "cases")
    )
    given = (section.get(name, []) for name in ("stmt", "setup"))
    codes, setups = ([each] if isinstance(each, str) else each for each in given)
    return Settings(package, folder / cases if cases else None, codes, setups)


def is_from_init(conf: object) -> bool:
    return hasattr(conf, _SECTION)
