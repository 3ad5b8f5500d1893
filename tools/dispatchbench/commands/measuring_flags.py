"""The flags that say how two sides are built and measured."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace

from ..base.errors import InputError
from ..comparison import inputs
from ..comparison.metrics.cost import Cost
from ..comparison.metrics.registry import cost_for
from ..comparison.metrics.timing import MOST_SECONDS, SECONDS_PER_CASE
from ..comparison.options import Options
from ..instruments.timing.runner import DEFAULT_CORES
from ..verdicts.verdict import DEFAULT_MARGIN, Margin
from ..workers.launcher import TIMEOUT_S
from . import flags


def add(parser: ArgumentParser, limited: str) -> None:
    """``limited`` says what `--max-time` applies to."""
    flags.add_instrument(parser)
    margin = ",".join(DEFAULT_MARGIN.parts()).replace(" ", "").replace("%", "%%")
    parser.add_argument(
        "--margin",
        type=_margin,
        metavar="SIZE",
        help="a case that is not slower or faster is unchanged if it is surely within SIZE: "
        f"50ns, 200instructions, 1%%, or 50ns,1%% for the larger (default for times: {margin}, "
        "but at most 10%%, and 5 to 10%% for a call of over 0.25 ms)",
    )
    parser.add_argument(
        "--max-time",
        **flags.SECONDS,
        help=f"time limit for {limited}; it includes preparing, inspecting and timing, but not "
        "building, searching the tests, counting, profiling or hung cases (default: "
        f"{SECONDS_PER_CASE} s for each case, up to {MOST_SECONDS} s, plus the time for "
        "inspecting, and half as long again if a change still needs confirming)",
    )
    count = "check the times of two builds against valgrind's instruction counts (default: on)"
    parser.add_argument("--count", action=BooleanOptionalAction, default=True, help=count)
    cores = f"use at most N cores, each running two torch processes (default: {DEFAULT_CORES})"
    parser.add_argument("--cores", **flags.COUNT, help=cores)
    timeout = (
        "treat a case as hung after this long without a reply, not counting imports; valgrind "
        f"gets ten times as long (default: {TIMEOUT_S:g})"
    )
    parser.add_argument("--timeout", **flags.SECONDS, default=TIMEOUT_S, help=timeout)
    seed = (
        "seed for the order of cases and sides, and for hash seeds; the noise still differs "
        "between runs (default: random)"
    )
    parser.add_argument("--seed", type=int, metavar="N", help=seed)
    parser.add_argument(
        "--build",
        metavar="COMMAND",
        help="a shell command that builds the package; it runs in a scratch copy of each side that "
        "has no binaries yet, and the result is kept as a snapshot (default: $DISPATCHBENCH_BUILD)",
    )


def cost(args: Namespace) -> Cost:
    given = {
        name: vars(args)[name] for name in ("quick", "profile", "native", "cores", "seed", "count")
    }
    margin = inputs.margin_for(args.instrument, args.margin)
    limits = {"timeout_s": args.timeout, "max_time_s": args.max_time}
    return cost_for(Options(args.instrument, margin, **limits, **given))


def _margin(text: str) -> tuple[Margin, set[str]]:
    try:
        return inputs.parse_margin(text)
    except InputError as error:
        raise ArgumentTypeError(str(error)) from None
