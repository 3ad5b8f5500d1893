import shutil

import pytest

from validation import native_repo


@pytest.fixture
def repo(native_library, tmp_path, monkeypatch):
    """The library with a C extension, as the current directory."""
    monkeypatch.setenv("DISPATCHBENCH_PACKAGE", native_repo.PACKAGE)
    monkeypatch.chdir(shutil.copytree(native_library, tmp_path / "fast units"))
    return tmp_path / "fast units"
