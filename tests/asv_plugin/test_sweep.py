"""A size sweep, through real asv on the stub torch."""

import json

from validation import torch_repo
from validation.workspace import flagged

from ..checkouts import clone
from ..reports import before_fold, has_line, report

SIZES = (4, 16, 64)
QUADRATIC = torch_repo.Change(
    "_tensor.py", "broadcast_tensors", "[a is b for a in tensors for b in tensors]"
)


def test_asv_stores_a_sweep_as_parameters_and_reports_a_quadratic_cost(
    stub_checkout, on_stub, tmp_path
):
    repo = clone(stub_checkout, tmp_path / "checkout")
    torch_repo.add_change(repo, "quadratic", QUADRATIC)
    user, sweep = on_stub(tmp_path / "user", repo), "size:python_arguments/immediate/cpu"
    user.environ["DISPATCHBENCH_PROFILE"] = "0"
    ids = [sweep.replace("/", f"={size}/", 1) for size in SIZES]

    done = user.run("asv", "continuous", "base", "quadratic", "-b", ids[2])
    assert done.returncode == 1
    assert has_line(before_fold(done.stdout), "grows faster with size", f"`{sweep}`")
    for table in (done.stdout, user.run("asv", "compare", "base", "quadratic").stdout):
        assert flagged(table)[f"{sweep}(64)"] == "+"
    known = json.loads((user.results / "benchmarks.json").read_text())[f"normalised.track_{sweep}"]
    assert (known["params"], known["param_names"]) == ([["4", "16", "64"]], ["size"])
    _, document, paired = report(user, "base", "quadratic")
    assert (list(paired), document["sweeps"][0]["finding"]) == (ids, "steeper")

    user.run(
        "asv", "run", "noop^!", "-b", f"normalised.track_{sweep}", "-a", "rounds=2", check=True
    )
    unpaired = report(user, "base", "noop")[2]
    assert [unpaired[case]["head_rounds"] for case in ids] == [2, 2, 2]
    assert unpaired[ids[0]]["head_ns"] < unpaired[ids[2]]["head_ns"]
    history = user.run("dispatchbench", "history", "--format=json", check=True).stdout
    assert set(json.loads(history)["views"][0]["speedups"][0]["cases"]) == {3}
    user.run("asv", "publish", check=True)
