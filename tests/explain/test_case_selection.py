"""Choosing what to profile, and reading what the profiles share."""

from dataclasses import replace

import numpy as np

from dispatchbench.explain.case_selection import next_to_profile, shares_cause
from dispatchbench.explain.frames import explain
from dispatchbench.profiles.frames import FrameChange
from dispatchbench.profiles.model import Profile

from ..builders import case_change

HOOK = "Tensor.hook (torch/_tensor.py)"


def changed(case, delta_ns=150, frame=None, finding=True):
    verdict = "slower" if delta_ns > 0 else "faster"
    change = case_change(
        case, verdict, 4000, 4000 + delta_ns, delta_ns, delta_ns - 50, delta_ns + 50
    )
    frames = frame and (FrameChange(frame, 0, delta_ns, 0, delta_ns, finding=finding),)
    return replace(change, frames=frames)


def test_the_largest_goes_first_the_directions_take_turns_and_ties_go_to_unlike_cases():
    left = [
        changed("add/subclass/cpu", 150),
        changed("add/super/cpu", 160),
        changed("relu/tensor/cpu", 140),
        changed("cat/duck/cpu", 900),
        changed("neg/wrapper/cpu", -2000),
    ]
    taken = []
    for _ in range(4):
        taken.append(next_to_profile(left, taken))
        left.remove(taken[-1])
    calls = [case.id.partition("/")[0] for case in taken]
    assert (calls, left[0].id) == (["cat", "neg", "add", "relu"], "add/super/cpu")


def test_cases_share_a_cause_only_if_they_run_the_frame_and_move_alike():
    profiled = changed("profiled", frame=HOOK)
    others = {
        "runs it": 150,
        "does not": 150,
        "far more": 2000,
        "runs it often": 2000,
        "faster": -150,
    }
    calls = {name: {HOOK: 1} for name in ("profiled", *others)}
    calls |= {"does not": {"other (torch/_tensor.py)": 1}, "runs it often": {HOOK: 12}}
    same = [name for name, ns in others.items() if shares_cause(profiled, changed(name, ns), calls)]
    assert same == ["runs it", "runs it often"]
    assert not shares_cause(
        changed("profiled", frame=HOOK, finding=False), changed("runs it"), calls
    )


def test_among_hundreds_of_thinly_sampled_frames_chance_makes_few_findings():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(200, 0.3))

    def side():
        counts = rng.multinomial(500, shares, size=4)
        return [Profile({(f"f{i}",): int(n) for i, n in enumerate(row) if n}) for row in counts]

    noisy = [any(frame.finding for frame in explain(side(), side(), 4000, 4050)) for _ in range(40)]
    assert sum(noisy) <= 2
