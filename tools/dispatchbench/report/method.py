"""The summary's paragraph on how the sides were timed."""

from ..base.text import code, count
from ..comparison.model import Pairing
from ..render.blocks import Paragraph
from ..verdicts.time_rule import EQUIVALENCE_RISK, TOTALS_MARGINS
from ..verdicts.two_builds import LINK_ORDER
from ..verdicts.verdict import TIMING_FLOOR, Margin

_SCREEN = "A case that the change does not reach was only screened for a large difference."


def paired_method(
    pairing: Pairing, pairs: str, machine: str, confidence: float, margin: Margin, has_screens: bool
) -> Paragraph:
    where = "on one core" if pairing.pinned else "without pinning"
    sentences = [
        f"Each case was timed in {pairs} of new processes. In a pair, base and head alternate "
        f"{where}. The run took {pairing.seconds:.0f} s, using {count(pairing.cores, 'core')} of "
        f"{code(machine)} and seed {pairing.seed}.",
        f"The chance of any false `slower` or `faster` is at most {1 - confidence:.0%} per report, "
        f"and the chance of a false `unchanged` is at most {EQUIVALENCE_RISK:.0%} per case.",
        *[_SCREEN] * has_screens,
    ]
    if pairing.factor:
        sentences.append(f"A ratio within `--factor {pairing.factor:g}` is not reported.")
    # A run that release a37eac1 saved has raw times, and made no promise about totals.
    if pairing.reference_ns:
        times = ", ".join(f"{ns:,.0f} ns" for ns in pairing.reference_ns.values())
        floor = " and ".join(TIMING_FLOOR.parts())
        sentences += [
            "The table shows the typical (median) call, with its 95% confidence interval. A case "
            f"is `slower` or `faster` if it surely changed, by an estimated {floor} or more. "
            "Otherwise it is `unchanged` if both its median and its mean are surely within the "
            "margin in the heading. The mean is noisier, so a case that runs none of the changed "
            f"code is allowed up to {TOTALS_MARGINS} times that margin for it.",
            "Times are corrected for changes in the machine's speed, to the speed at which our "
            f"three fixed reference workloads take {times}.",
        ]
    if margin.most_share:
        sentences.append(f"For a short call, the margin is at most {margin.most_share:.0%}.")
    collector = (
        "The garbage collector's work is included"
        if pairing.collector
        else "Garbage collection is off"
    )
    sentences.append(f"{collector}, and work done less than once in 100 calls may be missed.")
    return Paragraph(" ".join(sentences))


def two_builds_method(pairing: Pairing) -> Paragraph:
    text = f"The sides are two builds. {LINK_ORDER}"
    if pairing.counting_seconds:
        text += (
            f" Instructions were therefore counted too, in {pairing.counting_seconds:.0f} s. A "
            "counted change of under 10% is `slower` or `faster` only if its instructions agree. "
            '"Unchanged in instructions" means that the count is within the margin, and that the '
            "time shows no change but is known only to be within 10%."
        )
    return Paragraph(text)
