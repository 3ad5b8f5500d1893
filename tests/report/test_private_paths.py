import io
import shlex
from dataclasses import replace

import pytest
from rich.console import Console

from dispatchbench.base.notices import Notice
from dispatchbench.render.formats.markdown import to_markdown
from dispatchbench.render.terminal import print_blocks
from dispatchbench.report.details import cases_table
from dispatchbench.report.summary import summary

from ..builders import case_change, comparison, provenance

HOME = "/home/a user"
SLOWER = case_change("add/subclass/cpu", "slower", 4078, 4233, 155, 98, 212, 12, 12)


def environment(name):
    return provenance(name, id=name, kind="environment", repo=None, executable=f"{name}/bin/python")


def test_two_environments_stay_apart_without_their_paths():
    base, head = (environment(f"{HOME}/{name}/venv") for name in ("old", "new"))
    command = shlex.join(["dispatchbench", "compare", base.name, head.name, "--stmt=x /a/b"])
    shown = to_markdown(
        summary(replace(comparison([SLOWER]), base=base, head=head, commands=(command,)))
    )
    assert "home" not in shown
    assert "compare path/to/base/venv path/to/head/venv '--stmt=x /a/b'" in shown
    assert "`base/venv` to `head/venv`" in shown


def test_paths_leave_reasons_warnings_and_commands():
    repo = f"{HOME}/lib"
    side = provenance("main", repo=repo, cases_file=f"{repo}/bench/cases.py")
    reason = f"{side.cases_file}, line 3: no /secret/site-packages/torch/x.py in /secret/data"
    failed = case_change("add/x/cpu", "failed", errors=reason)
    commands = (
        f"export DISPATCHBENCH_REPO={shlex.quote(repo)}",
        shlex.join(["dispatchbench", "compare", "a", "--repo", repo, "--cases", side.cases_file]),
    )
    notices = (Notice("x", "Cannot write `/tmp/secret/out`.", "See https://example.org/a/b."),)
    private = replace(
        comparison([SLOWER, failed]), base=side, head=side, commands=commands, notices=notices
    )
    shown = to_markdown(summary(private))
    assert ("home" in shown, "secret" in shown) == (False, False)
    assert "bench/cases.py, line 3: no torch/x.py in path/to/data" in shown
    assert "```sh\ndispatchbench compare a --cases bench/cases.py\n```" in shown
    assert "https://example.org/a/b" in shown
    assert repo in to_markdown(summary(private, public=False))


def test_a_build_command_loses_only_the_user_s_folders():
    build = "P=/opt/a/x:/home/me/conda CFLAGS=-I/home/me/inc ./tools/make.sh /home/me 2>/dev/null"
    commands = (shlex.join(["dispatchbench", "compare", "--build", build]),)
    shown = to_markdown(summary(replace(comparison([SLOWER]), commands=commands)))
    assert "P=path/to/x:path/to/conda CFLAGS=-Ipath/to/inc ./tools/make.sh ~ 2>/dev/null" in shown


@pytest.mark.parametrize("width", [60, 80, 160])
def test_a_terminal_gets_colored_tables_that_fit_and_names_stay_text(width):
    long = replace(SLOWER, id=f"[red]{'x' * 90}\x1b[2J/subclass/cpu")
    console = Console(
        file=io.StringIO(), width=width, force_terminal=True, record=True, no_color=False
    )
    *first_screen, _ = summary(comparison([SLOWER, long]))
    print_blocks([*first_screen, cases_table([SLOWER, long], "ns")], console)
    lines = console.export_text().splitlines()
    assert max(map(len, lines)) <= width
    for whole in ("[red]", "4,078", "+155", "slower"):
        assert any(whole in line for line in lines[4:])
    assert "\x1b[1;31mslower" in console.file.getvalue()
    assert "\x1b[2J" not in console.file.getvalue()
