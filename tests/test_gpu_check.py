"""`make gpu-check`, and its twin on the CPU."""

import pytest

from validation import gpu_check

pytestmark = pytest.mark.slow


def test_every_step_passes_on_the_cpu(capsys):
    status = gpu_check.main(["--device=cpu"], limit_s=3600)
    out, err = capsys.readouterr()
    assert (status, out.count("| met |")) == (0, 5), out + err
    assert "0 failed, on the CPU" in out
    assert out.count("dim/subclass/cpu slower") == 2


def test_without_a_gpu_it_says_so_and_fails(capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu_check.main([]) == 2
    out, err = capsys.readouterr()
    assert (out, err.startswith("There is no GPU to check: ")) == ("", True)
