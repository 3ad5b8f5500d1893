"""Making the site that ``asv publish`` writes open benchmarks whose names hold slashes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.console import log

# The site cuts its address at the first slash, and would look for `normalised.track_add`.
_CUT_AT_SLASHES = rb".replace(/\/+/, '/').split('/')"
_KEEP_WHOLE = b".split()"


def publish(original: Callable[..., Any], conf: Any, **options: Any) -> Any:
    status = original(conf, **options)
    script = Path(conf.html_dir, "asv.js")
    source = script.read_bytes()
    if _CUT_AT_SLASHES not in source:
        log.warning("This asv's site is not the one that dispatchbench knows. Graphs may not open.")
    script.write_bytes(source.replace(_CUT_AT_SLASHES, _KEEP_WHOLE))
    return status
