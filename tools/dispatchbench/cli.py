"""The ``dispatchbench`` command."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

from . import __version__
from .base.errors import Error, Exit, crash_message, describe_os_error
from .base.signals import interruptible, uninterrupted
from .base.text import escape_unencodable_output

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_COMMANDS = {
    "compare": "compare",
    "report": "report",
    "bisect": "bisect",
    "snapshot": "snapshot",
    "run": "run",
    "list": "list_cases",
    "profile": "profile",
    "record": "record",
    "diff": "diff",
    "history": "history",
    "scan": "scan",
    "init": "init",
}


def make_parser(only: str = "") -> argparse.ArgumentParser:
    """Import just the command ``only``, if it is one. Importing all takes longer than a `diff`."""
    parser = argparse.ArgumentParser(
        prog="dispatchbench",
        description="Measure PyTorch's dispatch overhead, and find what changed it.",
        epilog="Exit status: 0 for success, 1 if anything got worse, 2 for bad input, an "
        "unexpected error or a run that measured nothing, 3 if the head breaks a case or a scanned "
        "script failed, 4 if a change was not shown to be harmless or a bisection has no answer, "
        "130 if interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [only] if only in _COMMANDS else _COMMANDS:
        command = importlib.import_module(f".commands.{_COMMANDS[name]}", __package__)
        description = command.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation would stop working when a later flag has the same prefix.
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(execute=command.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    escape_unencodable_output()
    argv = sys.argv[1:] if argv is None else argv
    try:
        with interruptible():
            # An extension module turns an interrupt during its import into another error.
            with uninterrupted(), _one_blas_thread():
                parser = make_parser(*argv[:1])
            args = parser.parse_args(argv)
            status = args.execute(args)
        sys.stdout.flush()
    except Error as error:
        print(f"dispatchbench: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            print("dispatchbench: interrupted", file=sys.stderr)
        _discard_if_stuck(sys.stderr)
        return Exit.INTERRUPTED
    except BrokenPipeError:
        _discard_if_stuck(sys.stdout, sys.stderr)
        return 128 + signal.SIGPIPE
    except OSError as error:
        _discard_if_stuck(sys.stdout)
        print(f"dispatchbench: {describe_os_error(error)}", file=sys.stderr)
        return Exit.BAD_INPUT
    except Exception as error:
        print(crash_message(error), file=sys.stderr)
        return Exit.BAD_INPUT
    return int(status)


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Keep NumPy's import from starting a spinning thread for each core. No child inherits this."""
    with contextlib.ExitStack() as stack:
        if _BLAS_THREADS not in os.environ:
            os.environ[_BLAS_THREADS] = "1"
            stack.callback(os.environ.pop, _BLAS_THREADS)
        yield


def _discard_if_stuck(*streams: TextIO) -> None:
    """Redirect any stream that cannot be flushed, or Python's flush at exit would fail too."""
    for stream in streams:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
