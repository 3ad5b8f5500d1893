"""The summary's paragraph on how the sides were timed."""

from ...base.text import code, count
from ...render.blocks import Paragraph
from ..results import Pairing
from .rule import EQUIVALENCE_RISK, TOTALS_MARGINS


def paired_method(pairing: Pairing, pairs: str, machine: str, confidence: float) -> Paragraph:
    where = "on one core" if pairing.pinned else "without pinning"
    forks = f" and were forked {count(pairing.forks, 'time')} in all" if pairing.forks else ""
    sentences = [
        f"Each case had {pairs} of new processes, which alternated {where}{forks}. The run took "
        f"{pairing.seconds:.0f} s on {count(pairing.cores, 'core')} of {code(machine)}, with "
        f"seed {pairing.seed}.",
        f"The chance of any false `slower` or `faster` is at most {1 - confidence:.0%} per report, "
        f"and the chance of a false `unchanged` is at most {EQUIVALENCE_RISK:.0%} per case.",
    ]
    if pairing.factor:
        sentences.append(f"A ratio within `--factor {pairing.factor:g}` is not reported.")
    # A run that release a37eac1 saved has raw times, and made no promise about totals.
    if pairing.reference_ns:
        times = ", ".join(f"{ns:,.0f} ns ({name})" for name, ns in pairing.reference_ns.items())
        sentences += [
            "Each case's confidence interval is at 95%. `unchanged` means that both the typical "
            "and the average call are within the margin. If both sides run the same code, the "
            f"average may be within {TOTALS_MARGINS} times the margin.",
            f"At the calibrated speed, the reference workloads take {times}.",
        ]
    sentences.append(
        "Garbage collection is off, and work done less than once in 100 calls may be missed."
    )
    return Paragraph(" ".join(sentences))
