"""Adapting the site that ``asv publish`` writes to our suite."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.results import iter_results

# The site splits its URL at slashes, and so would look for `normalised.track_add`.
_SPLIT_AT_SLASHES = rb".replace(/\/+/, '/').split('/')"
_NO_SPLIT = b".split()"


class MeasuredBenchmarks(Benchmarks):
    """Omits the cases that were never measured, which would fill the site with empty graphs."""

    @classmethod
    def load(cls, conf: Any, regex: Any = None) -> Any:
        known = Benchmarks.load(conf, regex)
        stored = (results.get_all_result_keys() for results in iter_results(conf.results_dir))
        return known.filter_out(set(known).difference(*stored))


def publish(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    """Publish the site, and patch it to open benchmarks whose names contain slashes."""
    status = original(conf, **options)
    script = Path(conf.html_dir, "asv.js")
    source = script.read_bytes()
    if _SPLIT_AT_SLASHES not in source:
        log.warning("dispatchbench cannot patch the site of this asv version. Graphs may not open.")
    script.write_bytes(source.replace(_SPLIT_AT_SLASHES, _NO_SPLIT))
    return status
