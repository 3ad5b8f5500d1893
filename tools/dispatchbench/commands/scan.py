"""Count a script's calls of dispatch handlers, and find slow patterns.

Handlers are __torch_function__ and __torch_dispatch__ methods.
The script's own output goes to stderr. Flags go before the script.

Examples:
  dispatchbench scan train.py --steps 100
  dispatchbench scan --benchmark --format markdown train.py --steps 100
  dispatchbench scan --benchmark --target WORKTREE train.py
"""

import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from ..base.errors import CaseError, Exit, InputError
from ..base.notices import Notice
from ..base.text import code, count
from ..render.progress import progress
from ..targets.provenance import binaries_notices
from ..targets.side import checked_launcher
from ..workload.advice import RERUNS, can_gain, no_speedup, scan_of
from ..workload.report import scan_report
from ..workload.scripts import Outcome, Script
from . import flags, target_flags


def add_arguments(parser: ArgumentParser) -> None:
    benchmark = (
        "estimate the share of time that goes to dispatch, and what each fix would save; runs the "
        "script again"
    )
    parser.add_argument("--benchmark", action="store_true", help=benchmark)
    reruns = (
        "how many times --benchmark reruns the script, to estimate the whole script's speedup; "
        f"0 skips that estimate (default: {RERUNS})"
    )
    parser.add_argument("--reruns", type=flags.whole_number, metavar="N", help=reruns)
    no_patterns = "skip torch.profiler's own checks, such as for an unfused optimizer"
    parser.add_argument("--no-torch-patterns", action="store_true", help=no_patterns)
    python = "the interpreter that runs the script; it needs only torch (default: this one)"
    parser.add_argument("--python", **flags.FILE, default=Path(sys.executable), help=python)
    target_flags.add_target_name(parser)
    target_flags.add_repo(parser)
    target_flags.add_package(parser)
    flags.add_format(parser)
    # These are one argument, or argparse would consume a `--` that follows the script's name.
    parser.add_argument("command", nargs=REMAINDER, metavar="SCRIPT [ARGS]", help="script to run")


def execute(args: Namespace) -> Exit:
    if args.reruns is not None and not args.benchmark:
        raise InputError("`--reruns` needs `--benchmark`.")
    script, notices = _script(args)
    reruns = RERUNS if args.reruns is None else args.reruns
    if args.benchmark and reruns:
        progress(
            f"If it finds anything to time, --benchmark will run the script again, "
            f"{count(reruns, 'time')}, to time it without the scan. --reruns 0 avoids that."
        )
    runs: list[Outcome] = []
    outcome = script.scan(args.benchmark, not args.no_torch_patterns, share=reruns > 0)
    interrupted = outcome.interrupted
    if outcome.still_running:
        message = "The script has finished, but its process is still waiting to exit."
        remedy = f"It may be waiting for a child. Process {outcome.still_running} was left running."
        notices.append(Notice("still-running", message, remedy))
    if can_gain(outcome.found):
        try:
            cause = "the script failed" if outcome.traceback else None
            cause = cause or ("the script is still running" if outcome.still_running else None)
            cause = cause or _rerun(script, 0 if interrupted else reruns, runs)
        except KeyboardInterrupt:
            cause, interrupted = "the runs were interrupted", True
        if cause:
            runs.clear()
            notices.append(no_speedup(cause))

    times, imports = [run.seconds for run in runs], [run.imports_s for run in runs]
    scan = scan_of(outcome.found, script.command, outcome.traceback, times, notices, imports)
    scan = replace(scan, target=args.target)
    flags.show(args.format, scan_report(scan), scan.to_json())
    if interrupted:
        return Exit.INTERRUPTED
    return Exit.CASE_FAILED if outcome.traceback else Exit.OK


def _script(args: Namespace) -> tuple[Script, list[Notice]]:
    script = Script(args.python, _command(args.command))
    if args.target is None:
        if args.repo or args.package:
            raise InputError(
                "`--repo` and `--package` need `--target`, which names the ref to scan."
            )
        return script, []
    if args.python != Path(sys.executable):
        raise InputError("Give either `--python` or `--target`. A target can be an environment.")
    resolver, target = target_flags.open_target(args)
    if not target.overlaid:
        return replace(script, python=target.python), []
    resolver.allow_building()
    launcher, provenance = checked_launcher(resolver, target)
    launcher = launcher.for_script_in(Path(script.command[0]).resolve().parent)
    return replace(script, launcher=launcher), binaries_notices([provenance])


def _command(words: list[str]) -> list[str]:
    command = words[1:] if words[:1] == ["--"] else words
    if not command:
        raise InputError("Name a script to scan, as in `dispatchbench scan train.py`.")
    try:
        Path(command[0]).open("rb").close()
    except OSError as error:
        raise InputError(
            f"Cannot read {code(command[0])}: {error.strerror}. Name a Python file."
        ) from error
    return command


def _rerun(script: Script, reruns: int, runs: list[Outcome]) -> str | None:
    """Append each rerun to ``runs``. Return the reason if the times cannot be used."""
    for number in range(1, reruns + 1):
        progress(f"Running the script without the scan, {number} of {reruns}")
        try:
            outcome = script.time()
        except CaseError as error:
            return f"in another run, {str(error).rstrip('.')}"
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.traceback:
            return f"another run ended in {code(outcome.traceback.strip().splitlines()[-1])}"
        runs.append(outcome)
    return None if reruns else "the script was not run again"
