import json

import pytest

from dispatchbench.workload.savings import dispatch_share

from ..checkouts import library

SCRIPT = """
import time
import torch
import slow_to_import

class Own(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        sum(range(20_000))
        return super().__torch_function__(func, types, args, kwargs)

x = torch.ones(2).as_subclass(Own)
for _ in range(200):
    x + x
time.sleep(0.5)
"""


def test_the_share_adds_the_handlers_up_and_names_those_not_timed():
    costs = {"a": [1e8, 2e8, 3e8], "b": [1e8] * 3, "c": None}
    share = dispatch_share([{"handler": h, "added_ns": ns} for h, ns in costs.items()], [1, 1.5, 2])
    assert (share.share, share.low, share.high) == pytest.approx((0.2, 0.1, 0.4))
    assert share.not_timed == ["c"]
    assert dispatch_share([{"handler": "c", "added_ns": None}], [1]) is None
    assert dispatch_share([{"handler": "ran during an import", "added_ns": [1e9]}], [0.01]) is None


@pytest.mark.slow
def test_a_benchmark_gives_the_share_of_a_handler_that_is_no_pattern_without_imports(cli, tmp_path):
    (tmp_path / "slow_to_import.py").write_text("import time; time.sleep(1)")
    (tmp_path / "train.py").write_text(SCRIPT)
    status, out, _ = cli("scan", "--benchmark", "--reruns=1", "--format=json", "train.py")
    scan = json.loads(out)
    assert (status, scan["patterns"], scan["dispatch"]["not_timed"]) == (0, [], [])
    assert scan["unscanned_s"][0] - scan["workload_s"][0] >= 1
    assert scan["dispatch"]["seconds"] > 0


def test_a_target_supplies_the_package_even_in_its_own_checkout(
    cli, stub_torch, tmp_path, monkeypatch
):
    monkeypatch.chdir(repo := library(tmp_path / "lib", "flat"))
    (repo / "helper.py").write_text("import inspect, meters")
    script = "from helper import *\nassert 'range(5000)' in inspect.getsource(meters)"
    child = "subprocess.run([sys.executable, '-c', 'import meters'], cwd='/', check=True)"
    (repo / "train.py").write_text(f"import subprocess, sys\n{child}\n{script}")
    assert [cli("scan", "--target", name, "train.py")[0] for name in ("WORKTREE", "main")] == [0, 3]
    status, _, err = cli("scan", "--target", "gone", "train.py")
    assert (status, "`gone`" in err) == (2, True)
