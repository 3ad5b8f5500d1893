"""Make this copy of dispatchbench importable, in an environment that may lack it or have another.

    python bootstrap.py MODULE [ARGS]

This runs the ``main`` of one of this folder's modules. It is the only file that is loaded by path,
so every module has its installed name in every process.
"""

import importlib
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.realpath(__file__))


def _import_package() -> None:
    # Adding the package's parent to `sys.path` would also expose everything installed beside it.
    file = os.path.join(os.path.dirname(_HERE), "__init__.py")
    spec = importlib.util.spec_from_file_location("dispatchbench", file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


if "dispatchbench" not in sys.modules:
    _import_package()
if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _HERE]
    importlib.import_module(f"dispatchbench.measured.{sys.argv.pop(1)}").main()
