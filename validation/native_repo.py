"""Make a tensor-subclass library with a C extension, with planted changes tagged.

    python -m validation.native_repo DIR

`python setup.py build_ext --inplace` builds it in a second, and so does CMake.
"""

import sys
from pathlib import Path

from .torch_repo import make_tagged

PACKAGE = "fastunits"
BUILD = "python setup.py --quiet build_ext --inplace"
SOURCE = "csrc/native.c"
_FILES = {
    ".gitignore": "/build\n*.so\n*.egg-info\n__pycache__\n",
    "cases.py": """\
from dispatchbench.suite.api import Operand
from fastunits import Metres

OPERANDS = [Operand("metres", wrap=lambda tensor: tensor.as_subclass(Metres))]
""",
    "setup.py": """\
import setuptools

setuptools.setup(
    name="fastunits",
    version="1.0",
    packages=["fastunits"],
    ext_modules=[
        setuptools.Extension("fastunits._native", ["csrc/native.c"], extra_compile_args=["-O2"])
    ],
)
""",
    "fastunits/__init__.py": """\
import torch

from fastunits._native import check


class Metres(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        check(args)
        return super().__torch_function__(func, types, args, kwargs)
""",
    SOURCE: """\
#include <Python.h>

enum { ROWS = 20 };
static volatile int last_row;

static __attribute__((noinline)) void look_up_unit(int operand) {
    for (int left = ROWS; left; left--) last_row += operand;
}

static PyObject *check(PyObject *self, PyObject *operands) {
    for (int number = PyObject_Length(operands); number > 0; number--) look_up_unit(number);
    return PyLong_FromLong(ROWS);
}

static PyMethodDef functions[] = {{.ml_name = "check", .ml_meth = check, .ml_flags = METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
""",
}
_CHANGES = {
    "noop-c": (SOURCE, "enum {", "// The length of the table of units.\nenum {"),
    "slow-c": (SOURCE, "ROWS = 20", "ROWS = 400"),
    "slow-c-huge": (SOURCE, "ROWS = 20", "ROWS = 9000"),
    "broken-c": (SOURCE, "enum {", "#error planted failure\nenum {"),
    "slow-flags": ("setup.py", "-O2", "-O0"),
    "new-version": ("setup.py", '"1.0"', '"1.1"'),
    "noop": ("fastunits/__init__.py", "import torch", "import torch  # A comment."),
}
SCIKIT_BUILD = {
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"

[project]
name = "fastunits"
version = "1.0"
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.18)
project(fastunits C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_native MODULE WITH_SOABI csrc/native.c)
install(TARGETS _native DESTINATION fastunits)
""",
}


def make(repo: Path, more_files: dict[str, str] | None = None) -> Path:
    return make_tagged(repo, {**_FILES, **(more_files or {})}, _CHANGES)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit(__doc__)
    make(Path(sys.argv[1]))
