"""Give a Python that a measured process starts the same packages as that process has.

This folder is the child's PYTHONPATH. Python imports this module after the environment's `.pth`
files, so an editable install's import hook is already there to be overruled. Any Python 3 may
import it.
"""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
# Another environment's Python has its own packages, which the side's binaries may not fit.
if os.environ.get("DISPATCHBENCH_PINS_FOR") == os.path.realpath(sys.prefix):
    _file = os.path.join(os.path.dirname(_HERE), "bootstrap.py")
    with open(_file, "rb") as _source:
        exec(compile(_source.read(), _file, "exec"), {"__name__": "bootstrap", "__file__": _file})
    importlib.import_module("dispatchbench.measured.pinning").inherit()

# The environment may have a module of this name, which this one has hidden.
_own = sys.modules.pop(__name__)
if importlib.util.find_spec(__name__):
    importlib.import_module(__name__)
else:
    sys.modules[__name__] = _own
