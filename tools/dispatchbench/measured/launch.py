"""Run a script that imports the given packages from the given folders, whatever is installed.

python bootstrap.py launch '{"folders": {"torch": "/folder/that/holds/it"}, ...}' SCRIPT [ARGS]
"""

import atexit
import gc
import json
import os
import runpy
import sys
from typing import Any

from . import pinning


def follow(plan: dict[str, Any]) -> None:
    os.environ["DISPATCHBENCH_OWN_CASES"] = json.dumps(plan.pop("own_cases"))
    pinning.pin(plan)
    pinning.pass_on(plan)


def main() -> None:
    follow(json.loads(sys.argv[1]))
    del sys.argv[:2]
    if sys.argv[1:2] in (["discover"], ["check"]):
        # These asv steps time nothing, and collecting torch's objects takes a third of their time.
        gc.disable()
        atexit.register(gc.freeze)
    runpy.run_path(sys.argv[0], run_name="__main__")
