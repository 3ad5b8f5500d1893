"""Make a git repository that stands in for a PyTorch checkout, with planted changes tagged.

    python -m validation.torch_repo DIR [TAG=FILE:FUNCTION:STATEMENT ...]

DIR gets the installed torch's Python files as the commit tagged `base`, and one child of `base` for
each change in this file or on the command line. FILE is relative to the torch package, FUNCTION is
`name` or `Class.name`, and STATEMENT becomes the function's first line. The branch `history` is
eight daily commits, `day1` to `day8`, that slow down at `day5`.
"""

from __future__ import annotations

import argparse
import ast
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dispatchbench.base.storage import package_dir


class Change(NamedTuple):
    file: str
    function: str
    statement: str
    line: int | None = None
    """The function's ``first_line``. The default is the last function of that name."""


HOOK = ("_tensor.py", "Tensor.__torch_function__")
CHANGES = {
    "noop": Change(*HOOK, "# Moves every later line and changes no behaviour."),
    "slow-hook-tiny": Change(*HOOK, "id(cls); id(func)"),
    "slow-convert-tiny": Change("_tensor.py", "_convert", "hash(cls); repr(None)"),
    "slow-hook": Change(*HOOK, "for _ in range(2): pass"),
    "slow-hook-big": Change(*HOOK, "for _ in range(100): pass"),
    "slow-relu": Change("nn/functional.py", "relu", "for _ in range(2): pass"),
    "broken": Change(*HOOK, "raise RuntimeError('planted failure')"),
}
NATIVE = {
    "native": "torch/csrc/utils/python_arg_parser.cpp",
    "native-yaml": "aten/src/ATen/native/native_functions.yaml",
}


def git(repo: Path, *arguments: str, day: int = 1) -> str:
    """Run git with fixed dates and none of the user's settings, so that hashes repeat."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    for role in ("AUTHOR", "COMMITTER"):
        environ[f"GIT_{role}_NAME"] = "fixture"
        environ[f"GIT_{role}_EMAIL"] = "fixture@example.invalid"
        environ[f"GIT_{role}_DATE"] = f"2026-01-{day:02}T12:00:00Z"
    command = ["git", "-C", str(repo), "-c", "gc.auto=0", *arguments]
    return subprocess.check_output(command, env=environ, text=True).strip()


def commit(repo: Path, tag: str, day: int = 2) -> None:
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", tag, day=day)
    git(repo, "tag", tag)


def definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.FunctionDef]]:
    """Yield every function under the node, named with the classes and functions around it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from definitions(child, f"{prefix}{child.name}.")
        else:
            yield from definitions(child, prefix)


def first_line(node: ast.stmt) -> int:
    """Return the line of the statement's first decorator, or else its own."""
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def plant(repo: Path, change: Change) -> None:
    path = repo / "torch" / change.file
    source = path.read_text(encoding="utf-8")
    named = (node for name, node in definitions(ast.parse(source)) if name == change.function)
    *_, node = (node for node in named if change.line in (None, first_line(node)))
    first = node.body[1 if ast.get_docstring(node) else 0]
    lines = source.split("\n")
    lines.insert(first_line(first) - 1, " " * first.col_offset + change.statement)
    path.write_text("\n".join(lines), encoding="utf-8")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def make_tagged(
    repo: Path, files: Mapping[str, str], changes: Mapping[str, tuple[str, str, str]]
) -> Path:
    """Commit the files as `base`, and tag a child of it for each replacement of text in a file."""
    for name, text in files.items():
        write(repo / name, text)
    git(repo, "init", "-q", "-b", "main")
    commit(repo, "base", day=1)
    for tag, (name, old, new) in changes.items():
        git(repo, "checkout", "-q", "--detach", "base")
        write(repo / name, files[name].replace(old, new))
        commit(repo, tag)
    git(repo, "checkout", "-q", "main")
    return repo


def make_base(repo: Path) -> None:
    installed = package_dir("torch")
    repo.mkdir(parents=True)
    for source in installed.rglob("*.py"):
        relative = source.relative_to(installed)
        if relative != Path("version.py"):  # The build generates it, so no checkout has it.
            (repo / "torch" / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, repo / "torch" / relative)
    for file in NATIVE.values():
        write(repo / file, "stands for a source of the binaries\n")
    # A real checkout has these two at its root, where they can shadow other packages.
    for package in ("tools", "benchmarks"):
        write(repo / package / "__init__.py", "")
    git(repo, "init", "-q", "-b", "main")
    commit(repo, "base", day=1)


def add_change(repo: Path, tag: str, change: Change) -> None:
    git(repo, "checkout", "-q", "--detach", "base")
    plant(repo, change)
    commit(repo, tag)
    git(repo, "checkout", "-q", "main")


def make(repo: Path, extra: Mapping[str, Change] | None = None) -> None:
    make_base(repo)
    for tag, change in {**CHANGES, **(extra or {})}.items():
        add_change(repo, tag, change)
    for tag, file in NATIVE.items():
        git(repo, "checkout", "-q", "--detach", "base")
        write(repo / file, "changed: the installed binaries no longer match\n")
        commit(repo, tag)
    git(repo, "checkout", "-q", "-b", "history", "base")
    for day in range(1, 9):
        plant(repo, CHANGES["slow-hook-big" if day == 5 else "noop"])
        commit(repo, f"day{day}", day=day + 1)
    git(repo, "checkout", "-q", "main")


def _tagged_change(text: str) -> tuple[str, Change]:
    tag, change = text.split("=", 1)
    file, function, statement = change.split(":", 2)
    return tag, Change(file, function, statement)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("repo", type=Path, metavar="DIR")
    parser.add_argument("extra", nargs="*", type=_tagged_change, metavar="CHANGE")
    args = parser.parse_args()
    if args.repo.exists():
        parser.error(f"{args.repo} exists already")
    make(args.repo, dict(args.extra))
    print(f"{args.repo}: {', '.join(git(args.repo, 'tag').split())}")


if __name__ == "__main__":
    main()
