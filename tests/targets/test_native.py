"""Which changes are native."""

import pytest

from dispatchbench.targets.git.checkout import Checkout
from dispatchbench.targets.native import native_changes
from validation.torch_repo import commit, git, write

SETUP = '''"""Build."""
from setuptools import Extension, setup
VERSION = "1.0"
NEEDS = ["numpy"]
FLAGS = ["-O2"]
CUDA_VERSION = "12"
setup(name="lib", version=VERSION, install_requires=NEEDS,
      ext_modules=[Extension("lib._c", ["c.c"], extra_compile_args=FLAGS + [CUDA_VERSION])])
'''
PYPROJECT = """
[build-system]
requires = ["pybind11==2"]
[project]
version = "1.0"
[tool.ruff]
line-length = 88
[tool.scikit-build]
cmake.build-type = "Release"
sdist.include = ["notes"]
"""
FILES = {
    "lib/__init__.py": "",
    "c.c": "",
    "setup.py": SETUP,
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "[flake8]\nselect = E\n[build_ext]\ndebug = 0\n",
    "CMakeLists.txt": "project(lib VERSION 1.0 LANGUAGES C)\nset(CMAKE_C_FLAGS -O2)\n",
    "meson.build": "project('lib', 'c', version: '1.0', default_options: ['optimization=2'])\n",
    "Cargo.toml": '[package]\nversion = "1.0"\n[profile.dev]\nlto = true\n[lints]\na = "warn"\n',
    "Cargo.lock": '[[package]]\nversion = "1.0"\n[[package]]\nversion = "3"\nsource = "registry"\n',
    "Makefile": "lint",
    "docs/pyproject.toml": PYPROJECT,
}


def changes(folder, files, edits, package="lib"):
    git(folder, "init", "-q", "-b", "main")
    for tag, texts in (("old", files), ("new", edits)):
        for name, text in texts.items():
            write(folder / name, text)
        commit(folder, tag)
    checkout = Checkout.open(folder)
    return native_changes(checkout.tree("old"), checkout.tree("new"), package, checkout)


@pytest.mark.parametrize(
    ("file", "old", "new", "native"),
    [
        ("setup.py", "-O2", "-O0", True),
        ("setup.py", '"12"', '"13"', True),
        ("setup.py", "setup(name", "setup(name(", True),
        ("setup.py", '"1.0"', '"1.1"', False),
        ("setup.py", '["numpy"]', '[\n    "scipy",  # New.\n]', False),
        ("setup.py", "Build.", "Build it.", False),
        ("pyproject.toml", "Release", "Debug", True),
        ("pyproject.toml", "pybind11==2", "pybind11==3", True),
        ("pyproject.toml", "[project]", "[project", True),
        ("pyproject.toml", '"1.0"', '"1.1"', False),
        ("pyproject.toml", "88", "100", False),
        ("pyproject.toml", "notes", "more", False),
        ("setup.cfg", "debug = 0", "debug = 1", True),
        ("setup.cfg", "= E", "= F", False),
        ("CMakeLists.txt", "-O2", "-O0", True),
        ("CMakeLists.txt", "1.0", "1.1", False),
        ("meson.build", "=2", "=0", True),
        ("meson.build", "1.0", "1.1", False),
        ("Cargo.toml", "true", "false", True),
        ("Cargo.toml", "1.0", "1.1", False),
        ("Cargo.toml", "warn", "deny", False),
        ("Cargo.lock", '"3"', '"4"', True),
        ("Cargo.lock", "1.0", "1.1", False),
        ("Makefile", "lint", "test", False),
        ("docs/pyproject.toml", "Release", "Debug", False),
    ],
)
def test_only_build_settings_count(tmp_path, file, old, new, native):
    assert changes(tmp_path, FILES, {file: FILES[file].replace(old, new)}) == [file] * native


def test_every_languages_sources_and_headers_count(tmp_path):
    native = ["a.cxx", "a.hh", "a.cuh", "a.h.in", "lib/a.pyx", "lib/a.pxi", "src/lib.rs", "x.cmake"]
    edits = dict.fromkeys(
        [*native, "lib/a.py", "README.md", "a.css", "lib/a.pyi", "examples/a.cpp"], ""
    )
    assert changes(tmp_path, FILES, edits) == sorted(native)


def test_a_pure_python_package_has_no_build_settings(tmp_path):
    files = {"lib/__init__.py": "", "setup.py": SETUP}
    assert changes(tmp_path, files, {"setup.py": SETUP.replace("-O2", "-O0")}) == []


def test_a_first_pyproject_with_only_a_linters_settings_is_no_change(tmp_path):
    assert changes(tmp_path, {"c.c": ""}, {"pyproject.toml": "[tool.ruff]\nfix = true\n"}) == []


@pytest.mark.parametrize(("old", "native"), [("Release", True), ("88", False)])
def test_pytorchs_own_settings(tmp_path, old, native):
    edits = {"pyproject.toml": PYPROJECT.replace(old, "1"), "version.txt": "2.14.0a0"}
    assert changes(tmp_path, FILES, edits, "torch") == ["pyproject.toml"] * native
