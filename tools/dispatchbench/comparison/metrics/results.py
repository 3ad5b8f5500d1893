"""The metric that says whether the two sides return the same result."""

from collections.abc import Mapping

from ...instruments.inspector import Inspector, Samples
from ...measured import requests
from ...verdicts.result_rule import Result, results
from .inspection import Inspected


def _sample(
    inspector: Inspector, earlier: Mapping[str, Samples[Result]]
) -> dict[str, Samples[Result]]:
    """Confirm a difference in new processes, whose addresses, clocks and generators are new."""
    if taken := max(len(own.base) for own in earlier.values()):
        inspector.close()
    eager = [case for case in earlier if inspector.sides["head"].cases[case].executor == "eager"]
    known = {} if taken else {c: s for c, s in inspector.equal_results.items() if c in eager}
    return known | inspector.sample(
        [case for case in eager if case not in known],
        lambda batch, *limits: requests.results(batch, taken, *limits),
        lambda inspected: inspected.result,
    )


RESULTS = Inspected(_sample, results)
