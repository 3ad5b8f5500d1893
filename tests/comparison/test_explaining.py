"""When the pipeline's last step saves its work."""

from dataclasses import replace

import pytest

from dispatchbench.comparison import explaining
from dispatchbench.comparison.options import Options

from ..builders import case_change, comparison


def test_an_interruption_loses_no_case_that_was_already_profiled(monkeypatch):
    def profile(cases, sides, most, native, forks, on_done, required):
        on_done(replace(cases[0], expression="profiled"))
        raise KeyboardInterrupt

    def save(latest):
        saved.append([case.expression for case in latest.cases])
        return latest

    monkeypatch.setattr(explaining.profiling, "profile", profile)
    cases = [case_change(f"{name}/tensor/cpu", "slower", 100, 150, 50, 40, 60) for name in "ab"]
    saved = []
    with pytest.raises(KeyboardInterrupt):
        explaining.by_sampling(comparison(cases), None, Options(), save)
    assert saved == [["profiled", None]]
