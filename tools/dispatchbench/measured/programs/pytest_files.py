"""A file of tests or benchmarks, which the user's own pytest collects and sets up."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import pytest

from ..errors import Skipped, UserError
from .confinement import Refused
from .entries import Entries
from .sites import Site, Variables, call_variables
from .visitors import Visitor

# These would start processes, trace, set alarms, time, or keep a record of every call.
_PLUGINS_OFF = (
    *("xdist", "xdist.looponfail", "pytest_cov", "timeout", "faulthandler", "randomly", "forked"),
    *("benchmark", "codspeed", "warnings", "rerunfailures", "junitxml", "typeguard"),
    *("unraisableexception", "threadexception", "pastebin"),
)
_SETTINGS = ("required_plugins=", "strict=0", "strict_config=0", "strict_markers=0")


def run(file: str, only: Collection[str], work: Callable[[Entries], None]) -> None:
    plugin = _Plugin(file, only, work)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings = (*_SETTINGS, f"cache_dir={scratch}/cache")
        arguments = [file, "-qqs", "--assert=plain", "--tb=native", f"--basetemp={scratch}/files"]
        arguments += [f"--override-ini={each}" for each in settings]
        arguments += [word for name in _PLUGINS_OFF for word in ("-p", f"no:{name}")]
        status = pytest.main(arguments, [plugin])
    if not plugin.has_worked:
        raise plugin.error or UserError(f"pytest exited with status {int(status)}")


class _Plugin:
    def __init__(self, file: str, only: Collection[str], work: Callable[[Entries], None]) -> None:
        self._file, self._work = file, work
        self._names = {name for entry in only for name in entry.partition("[")[0].split("::")}
        self._visitor: Visitor | None = None
        self.has_worked = False
        self.error: UserError | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: Any, parser: Any, args: list[str]
    ) -> Iterator[None]:
        """Keep the user's `addopts`, except those of plugins that are off or missing."""
        early_config.known_args_namespace.strict_config = False
        outcome: Any = yield
        if outcome.excinfo:
            self.error = UserError(_last_line(str(outcome.excinfo[1])))
        unknown = parser.parse_known_and_unknown_args(args)[1]
        args[:] = [word for word in args if word not in unknown and word[:8] != "--strict"]

    def pytest_configure(self, config: Any) -> None:
        # A `conftest.py` may have hooks for the plugins that are off.
        config.pluginmanager.check_pending = lambda: None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        session.config.args = [self._file]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[Any] | None:
        return [] if self._names and name not in self._names else None

    def pytest_collectreport(self, report: Any) -> None:
        self._note(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._note(report)

    def _note(self, report: Any) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            why = report.longrepr[2].removeprefix("Skipped: ")
            self.error = self.error or Skipped(f"it was skipped: {why}")
        elif not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            why = crash.message.partition("\n")[0] if crash else _last_line(str(report.longrepr))
            self.error = self.error or UserError(why.rpartition(f"{Refused.__name__}: ")[2])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        items = [item for item in session.items if isinstance(item, pytest.Function)]
        if items or not self.error:
            self.has_worked = True
            self._work({i.nodeid.partition("::")[2]: partial(self._run, i) for i in items})
        return True

    def _run(self, item: Any, visitor: Visitor) -> None:
        if getattr(item.obj, "is_hypothesis_test", False):
            raise Skipped("Hypothesis draws its inputs anew in every run")
        self._visitor, self.error, folder = visitor, None, os.getcwd()
        # In a search, the module's fixtures stay set up for the next test.
        following = None if self._names else item.getparent(pytest.Module)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        os.chdir(folder)
        if self.error:
            raise self.error

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Iterator[None]:
        assert self._visitor is not None
        is_benchmark = "benchmark" in item.fixturenames or _is_timed_whole(item)
        with contextlib.nullcontext() if is_benchmark else self._visitor.following():
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: Any) -> None:
        if self._visitor and _is_timed_whole(item := pyfuncitem):
            named = {name: item.funcargs[name] for name in item._fixtureinfo.argnames}
            variables = call_variables(item.obj, (), named)
            self._visitor.offer(Site.of_call(f"{item.originalname}(...)", variables))

    @pytest.fixture(scope="session")
    def worker_id(self) -> str:
        """This is what pytest-xdist answers when it starts no workers."""
        return "master"

    @pytest.fixture
    def benchmark(self) -> _Benchmark:
        assert self._visitor is not None
        return _Benchmark(self._visitor)


def _is_timed_whole(item: Any) -> bool:
    """pytest-codspeed times all of a test that has this marker and does not use the fixture."""
    return bool(item.get_closest_marker("benchmark")) and "benchmark" not in item.fixturenames


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].removeprefix("E ").strip()


class _Benchmark(SimpleNamespace):
    """The fixture of pytest-benchmark and pytest-codspeed. It calls its function once."""

    def __init__(self, visitor: Visitor) -> None:
        super().__init__(extra_info={}, group=None, enabled=True, disabled=False)
        self._visitor = visitor

    def __call__(self, function: Any, /, *positional: Any, **named: Any) -> Any:
        return self.pedantic(function, positional, named)

    def pedantic(
        self,
        target: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        **rounds: Any,
    ) -> Any:
        def arguments() -> Any:
            return (setup and setup()) or (args, kwargs or {})

        def set_up() -> Variables:
            return call_variables(target, *arguments())

        positional, named = arguments()
        name = getattr(target, "__name__", type(target).__name__)
        site = Site.of_call(
            f"{name}({'...' * bool(positional or named)})",
            call_variables(target, positional, named),
            set_up=set_up if setup else None,
            needs_set_up=bool(setup),
        )
        self._visitor.offer(site)
        return target(*positional, **named)
