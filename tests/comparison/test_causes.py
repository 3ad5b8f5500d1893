"""Choosing what to profile, and reading what the profiles share."""

from dataclasses import replace

import numpy as np

from dispatchbench.comparison.causes import shared_frames, worst
from dispatchbench.comparison.model import CaseChange, SharedFrame
from dispatchbench.instruments.pyspy.frames import explain
from dispatchbench.profiles.frames import FrameChange
from dispatchbench.profiles.model import Profile

HOOK = "Tensor.hook (torch/_tensor.py)"


def slower(case, delta_ns=150, frame=None, finding=True):
    change = CaseChange(
        case, "slower", 4000, 4000 + delta_ns, delta_ns, delta_ns - 50, delta_ns + 50
    )
    frames = frame and (FrameChange(frame, 0, delta_ns, 0, delta_ns, finding=finding),)
    return replace(change, frames=frames)


def test_the_worst_goes_first_and_ties_go_to_unlike_cases():
    cases = [
        slower("add/subclass/cpu", 150),
        slower("add/super/cpu", 160),
        slower("mul/subclass/cpu", 170),
        slower("relu/tensor/cpu", 140),
        slower("cat/duck/cpu", 900),
        slower("neg/wrapper/cpu", 51),
    ]
    chosen = [case.id for case in worst(cases, 3)]
    assert chosen == ["cat/duck/cpu", "add/subclass/cpu", "relu/tensor/cpu"]
    assert len(worst(cases, 10)) == len(cases)


def test_cases_move_together_only_if_they_run_the_frame():
    cases = [
        slower("profiled", frame=HOOK),
        slower("runs it"),
        slower("namesake"),
        slower("moved far more", 2000),
        slower("own cause", frame="relu (torch/nn/functional.py)"),
    ]
    entered = {
        "runs it": [("Tensor.hook", "/cache/torch/_tensor.py")],
        "moved far more": [("Tensor.hook", "/cache/torch/_tensor.py")],
        "namesake": [("Tensor.hook", "/cache/mytorch/_tensor.py"), ("hook", "/torch/_tensor.py")],
    }
    assert shared_frames(cases, entered) == (
        SharedFrame(HOOK, ["profiled"], ["profiled", "runs it"]),
    )
    cases[0] = slower("profiled", frame=HOOK, finding=False)
    assert shared_frames(cases, entered) == ()


def test_among_hundreds_of_thinly_sampled_frames_chance_makes_few_findings():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(200, 0.3))

    def side():
        counts = rng.multinomial(500, shares, size=4)
        return [Profile({(f"f{i}",): int(n) for i, n in enumerate(row) if n}) for row in counts]

    noisy = [any(frame.finding for frame in explain(side(), side(), 4000, 4050)) for _ in range(40)]
    assert sum(noisy) <= 2
