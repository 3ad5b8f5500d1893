"""Making the site that ``asv publish`` writes fit the suite."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.results import iter_results

# The site cuts its address at the first slash, and would look for `normalised.track_add`.
_CUT_AT_SLASHES = rb".replace(/\/+/, '/').split('/')"
_KEEP_WHOLE = b".split()"


class MeasuredBenchmarks(Benchmarks):
    """Most cases are outside the default set, and would fill the site with empty graphs."""

    @classmethod
    def load(cls, conf: Any, regex: Any = None) -> Any:
        known = Benchmarks.load(conf, regex)
        stored = (results.get_all_result_keys() for results in iter_results(conf.results_dir))
        return known.filter_out(set(known).difference(*stored))


def publish(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """Lets the site open benchmarks whose names hold slashes."""
    status = original(conf, **options)
    script = Path(conf.html_dir, "asv.js")
    source = script.read_bytes()
    if _CUT_AT_SLASHES not in source:
        log.warning("This asv's site is not the one that dispatchbench knows. Graphs may not open.")
    script.write_bytes(source.replace(_CUT_AT_SLASHES, _KEEP_WHOLE))
    return status
