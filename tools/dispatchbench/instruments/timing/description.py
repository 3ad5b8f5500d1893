"""The summary's paragraph on how the sides were timed."""

from ...base.text import code, count
from ...render.blocks import Paragraph
from ..results import Pairing
from .rule import EQUIVALENCE_RISK, TOTALS_MARGINS


def paired_method(pairing: Pairing, pairs: str, machine: str, confidence: float) -> Paragraph:
    turns = "on one core" if pairing.pinned else "unpinned"
    forks = f" and were forked {count(pairing.forks, 'time')} in all" if pairing.forks else ""
    sentences = [
        f"Each case had {pairs} of new processes, which took turns {turns}{forks}: "
        f"{pairing.seconds:.0f} s on {count(pairing.cores, 'core')} of {code(machine)}, "
        f"seed {pairing.seed}.",
        "The chance of any false `slower` or `faster` is at most "
        f"{1 - confidence:.0%} for the report, and that of a false `unchanged` "
        f"{EQUIVALENCE_RISK:.0%} for a case.",
    ]
    if pairing.factor:
        sentences.append(f"A ratio within `--factor {pairing.factor:g}` is not reported.")
    # A run that release a37eac1 saved has raw times, and made no promise about totals.
    if pairing.reference_ns:
        works = ", ".join(f"{ns:,.0f} ns ({name})" for name, ns in pairing.reference_ns.items())
        sentences += [
            "Intervals are at 95% for each case. `unchanged` holds both the typical and the "
            "average call to the margin, but the average only to "
            f"{TOTALS_MARGINS} times the margin where both sides run the same code.",
            f"The calibrated speed is the one at which the reference work takes {works}.",
        ]
    sentences.append(
        "Garbage collection is off, and work that comes less often than once in a hundred calls "
        "may be missed."
    )
    return Paragraph(" ".join(sentences))
