"""Building a side with the user's command, in a scratch copy, and keeping the result."""

import contextlib
import json
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...base.errors import InputError
from ...base.text import code, printable
from ...render.progress import watching
from ...workers.launcher import BOOTSTRAP
from ...workers.supervisor import Supervisor
from ...workers.worker import describe_exit
from ..git.checkout import Checkout, Tree
from ..installation import Installation
from ..packages import package_path
from ..products import build_products
from . import snapshots, store
from .current import binaries_among
from .records import Records
from .scratch_copy import copy_tree, layered_environment
from .snapshots import Manifest, Snapshot

_WATCH_S = 0.25
_TAIL_BYTES, _TAIL_LINES, _STATE_WIDTH = 4000, 10, 60
# Ninja prints `[12/340]`, and CMake's makefiles print `[ 45%]`.
_STEP = re.compile(r"\[ *(\d+)(?:/([1-9]\d*)|%)\]")
# No build fits in less, so a failed build that leaves less than this has filled the disk.
_FULL_BYTES = 10_000_000


def build(checkout: Checkout, name: str, tree: Tree, prefix: str, wanted: Manifest) -> Snapshot:
    """Run the command of ``wanted`` on its commit with the edits in ``tree``."""
    package, log = wanted.package, snapshots.log_file(wanted.id)
    waiting = f"Waiting for another build of {code(package)}"
    # Every build of a package has the same path, so that a compiler cache such as ccache works.
    scratch = store.scratch(f"build-{package}", waiting)
    with store.writing(f"build {code(name)}"), scratch as (folder, lock):
        for snapshot in snapshots.stored(wanted.id):
            if not snapshot.damaged_files():
                return snapshot  # The run that this one waited for has built it.
        source = folder / "source"
        copy_tree(checkout, wanted.commit, tree, source)
        environ, packages = layered_environment(folder / "env", package, checkout.root)
        log.parent.mkdir(exist_ok=True)
        command = _with_interpreter(wanted.command or "", folder / "env" / "bin" / "python")
        if status := _run(command, name, source, environ, log, lock):
            raise _failure(name, status, log)

        folders = tuple(filter(Path.is_dir, (source / prefix, packages / package_path(package))))
        installation = Installation(package, None, folders)
        products = build_products(Checkout(source), tree, prefix, installation)
        if not binaries_among(products):
            raise InputError(
                f"The build of {code(name)} succeeded, but left no binaries in {code(package)}. "
                "Use a command that builds in place or installs, such as `pip install "
                f"--no-build-isolation .`. The log is {code(log)}."
            )
        options = Records(source, binaries_among(products)).options()
        built = replace(wanted, build_id=installation.build_id, options=options)
        return snapshots.keep(built, products)


def _with_interpreter(command: str, python: Path) -> str:
    """Replace the path of the user's interpreter, so that the build installs nothing there."""
    own = re.escape(sys.executable)
    return re.sub(
        rf"""(?<![^\s;&|(])(['"]?){own}\1(?=\s)""", lambda _: shlex.quote(str(python)), command
    )


def _run(
    command: str, name: str, source: Path, environ: Mapping[str, str], log: Path, lock: int
) -> int:
    announcement = f"Building {code(name)} in a scratch copy. The log is {code(log)}"
    log.write_bytes(b"")
    script = [BOOTSTRAP, "shell", command, str(source), str(log)]
    # A compiler that has left the supervisor's process group keeps the folder locked until it ends.
    supervisor = Supervisor.of_script(Path(sys.executable), environ, script, inherited=[lock])
    with supervisor, watching(announcement) as watch:
        channel = supervisor.channel
        channel.settimeout(_WATCH_S)
        while True:
            watch(*_progress(_tail(log)))
            with contextlib.suppress(TimeoutError):
                reply = channel.recv(_TAIL_BYTES)
                return int(json.loads(reply)["exit"]) if reply else supervisor.wait()


def _progress(lines: list[str]) -> tuple[float, str]:
    done, total = [("0", ""), *_STEP.findall("\n".join(lines))][-1]
    state = printable(lines[-1].strip())[:_STATE_WIDTH] if lines else "no output yet"
    return min(int(done) / int(total or 100), 1.0), state


def _tail(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return file.read().decode("utf-8", "replace").strip().splitlines()[-_TAIL_LINES:]


def _failure(name: str, status: int, log: Path) -> InputError:
    message = f"The build of {code(name)} failed: {describe_exit(status)}."
    if shutil.disk_usage(log.parent).free < _FULL_BYTES:
        message += " The disk is full. `DISPATCHBENCH_SNAPSHOTS` chooses where builds are made."
    ending = "".join(f"\n    {printable(line)}" for line in _tail(log))
    return InputError(
        f"{message} Its log is {code(log)}" + (f", and ends:{ending}" if ending else ".")
    )
