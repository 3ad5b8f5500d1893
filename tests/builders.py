"""Small values for tests to start from."""

from dataclasses import replace

from dispatchbench.comparison.model import Comparison
from dispatchbench.targets.provenance import Provenance


def provenance(name, **changes):
    side = Provenance(
        name=name,
        id=name.encode().hex().ljust(40, "0"),
        kind="commit",
        package="torch",
        repo="/src/pytorch",
        executable="/env/bin/python",
        python="3.11.7",
        python_build="3.11.7 (main)",
        platform="Linux",
        torch="2.13.0",
        torch_commit="c" * 40,
        cuda=None,
        build_id="b1",
        native_mismatch=(),
    )
    return replace(side, **changes)


def comparison(cases, notices=(), head="head"):
    return Comparison(
        base=provenance("base"),
        head=provenance(head),
        machine="box",
        times="normalised",
        confidence=0.95,
        commands=(f"asv continuous base {head}",),
        cases=tuple(cases),
        notices=tuple(notices),
    )
