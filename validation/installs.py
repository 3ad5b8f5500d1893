"""The parts of the validation that install dispatchbench, or another torch, as a user would.

They download several GB, or take it from pip's cache.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import venv
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import checkout_shapes, torch_repo
from .figures import CASE, Figure
from .workspace import PROJECT, Workspace

_OTHER_TORCH = "2.14.1"
_OPTIONAL = ("numpy", "torchao", "lightning-thunder")


def _environment(folder: Path, *requirements: str) -> Path:
    venv.create(folder, symlinks=True, with_pip=True)
    install = [f"{folder}/bin/python", "-m", "pip", "install", "--quiet", *requirements]
    subprocess.run(install, check=True, capture_output=True)
    return folder


def _as_user(home: Path, environment: Path) -> Workspace:
    """Who has no configuration, and only that environment's commands."""
    workspace = Workspace(home, None)
    (home / "asv.conf.json").unlink()
    workspace.environ["PATH"] = os.pathsep.join([str(environment / "bin"), os.defpath])
    return workspace


def _json(workspace: Workspace, *arguments: str | Path, **options: Any) -> Any:
    done = workspace.run("dispatchbench", *arguments, "--format=json", **options)
    if not done.stdout:
        sys.exit(f"{done.args} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def _verdicts(document: Any) -> dict[str, str]:
    return {case["id"]: case["verdict"] for case in document["cases"]}


def _tallied(words: list[str]) -> str:
    return ", ".join(f"{number} {word}" for word, number in Counter(words).most_common())


def installed(repo: Path) -> Iterator[Figure]:
    """The committed project, in fresh environments outside its checkout."""
    top, torch = repo.parent, f"torch=={version('torch').partition('+')[0]}"
    torch_repo.git(top, "clone", "-q", str(PROJECT), "source")
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", "./source"]
    subprocess.run(build, cwd=top, check=True, capture_output=True)
    sources = {"wheel": str(next(top.glob("dist/*.whl"))), "git": f"git+{PROJECT.as_uri()}"}
    for name, source in sources.items():
        user = _as_user(top / f"{name}-home", _environment(top / name, torch, source))
        ran = {case["status"] for case in _json(user, "run", "--quick", "--device=cpu")["cases"]}
        yield Figure(f"{name}: run", ", ".join(sorted(ran)), ran == {"ok"})
        flags = ("--repo", repo, "-b", CASE, "--quick", "--out", "out")
        verdict = _verdicts(_json(user, "compare", "base", "slow-hook-big", *flags))[CASE]
        yield Figure(f"{name}: compare, on slow-hook-big", verdict, verdict == "slower")
        profiles = [next(user.folder.glob(f"out/*/{side}-1.folded")) for side in ("base", "head")]
        frames = len(_json(user, "diff", *profiles)["frames"])
        yield Figure(f"{name}: diff, frames", str(frames), frames > 0)
    yield from _in_an_editable_checkout(repo, top / "wheel")


def _in_an_editable_checkout(repo: Path, environment: Path) -> Iterator[Figure]:
    """torch is imported from the edited checkout, so the base is right only if it is overlaid."""
    checkout = checkout_shapes.clone(repo, repo.parent / "editable")
    (site,) = environment.glob("lib/python*/site-packages")
    shutil.rmtree(site / "torch")
    checkout_shapes.install_editable(checkout, site)
    torch_repo.plant(checkout, torch_repo.CHANGES["slow-hook-big"])
    user, before = _as_user(repo.parent / "editable-home", environment), set(checkout.rglob("*"))
    verdicts = _verdicts(_json(user, "compare", "main...WORKTREE", cwd=checkout))
    seen = f"{verdicts[CASE]}, {verdicts['add/tensor/cpu']}"
    right = verdicts[CASE] == "slower" != verdicts["add/tensor/cpu"]
    yield Figure(f"editable checkout, compare with no flags: {CASE}, add/tensor/cpu", seen, right)
    user.run("dispatchbench", "init", cwd=checkout, check=True)
    user.run("asv", "continuous", "main", "WORKTREE", "-b", f"^{CASE}$", cwd=checkout)
    verdict = _verdicts(_json(user, "report", "main", "WORKTREE", cwd=checkout))[CASE]
    yield Figure(f"the same after init, asv continuous: {CASE}", verdict, verdict == "slower")
    new = sorted(path.name for path in set(checkout.rglob("*")) - before)
    yield Figure("files left in the checkout", ", ".join(new[:5]), new == ["asv.conf.json"])


def versions(repo: Path) -> Iterator[Figure]:
    """This environment's torch, and a later one that is built for CUDA."""
    optional = [f"{name}=={version(name)}" for name in _OPTIONAL]
    other = _environment(repo.parent / "other", f"torch=={_OTHER_TORCH}", *optional)
    workspace, pair = Workspace(repo.parent / "versions", None), (Path(sys.executable), other)
    for target in pair:
        document = _json(workspace, "run", "--all", "--quick", "--target", target)
        for device in ("cpu", "cuda"):
            ran = [c["status"] for c in document["cases"] if c["id"].split("/")[2] == device]
            name = f"torch {document['target']['torch']}: the catalog on {device}"
            yield Figure(name, _tallied(ran), "failed" not in ran)
    verdicts = list(_verdicts(_json(workspace, "compare", *pair, "--no-profile")).values())
    yield Figure(
        "compare, the first against the second", _tallied(verdicts), "failed" not in verdicts
    )
