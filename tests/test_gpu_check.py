"""`make gpu-check`, and its twin on the CPU."""

import pytest

from validation import gpu_check, torch_repo
from validation.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_every_step_passes_on_the_cpu(capsys, monkeypatch, cache, on_stub, stub_site):
    """The comparisons run on the stub. `make smoke` runs the cases that this leaves out."""

    def workspace(folder, repo, own_cache):
        return on_stub(folder, repo) if repo else Workspace(folder, repo, cache)

    monkeypatch.setattr(gpu_check, "_EVERY", ("-b", "^add/(tensor|subclass|wrapper)/cpu$"))
    monkeypatch.setattr(gpu_check, "Workspace", workspace)
    monkeypatch.setattr(torch_repo, "package_dir", stub_site.joinpath)
    status = gpu_check.main(["--device=cpu"], limit_s=3600)
    out, err = capsys.readouterr()
    assert (status, out.count("| met |")) == (0, 5), out + err
    assert "0 failed, on the CPU" in out
    assert out.count("dim/subclass/cpu slower") == 2


def test_without_a_gpu_it_says_so_and_fails(capsys, monkeypatch, cache):
    monkeypatch.setattr(gpu_check, "Workspace", lambda *given: Workspace(*given[:2], cache))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu_check.main([]) == 2
    out, err = capsys.readouterr()
    assert (out, err.startswith("There is no GPU to check: ")) == ("", True)
