"""The compiled and the optional cases. Each test has a fork of its own, as those cases do."""

import json
import subprocess
import sys
import textwrap

import pytest
import torch

from dispatchbench.measured.sources.catalog import CASES

SERVER = """
import json, sys, traceback
from dataclasses import replace
import pytest, torch, torch._dynamo
from dispatchbench.measured.cases.executors import CompileError
from dispatchbench.measured.forks import in_fork
from dispatchbench.measured.sources.catalog import CASES

def run(_):
    try:
        exec(json.loads(line), globals())
    except BaseException:
        return traceback.format_exc()

replies, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    print(json.dumps(in_fork(run), default=repr), file=replies, flush=True)
"""


@pytest.fixture(scope="module")
def passes():
    """Run scripts in forks of one process, because importing the compiler takes seconds."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:

        def run(script):
            print(json.dumps(textwrap.dedent(script)), file=server.stdin, flush=True)
            error = json.loads(server.stdout.readline())
            assert error is None, error

        yield run


# `make smoke` runs each of these cases once on the CPU.
@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_every_compiled_and_optional_case_runs_on_cuda(cli):
    status, out, _ = cli("run", "--quick", "--device=cuda", "-b", "compile|thunder|quantised")
    assert (status, "add/tensor/cuda/compile" in out) == (0, True)


@pytest.mark.slow
def test_under_torch_compile_what_is_not_the_steady_state_fails(passes):
    passes("""
        case = CASES["linear/tensor/cpu/compile"]
        loop = case.prepare()
        assert loop.ns_per_call(10) > 0
        with torch.no_grad(), pytest.raises(CompileError, match="compiled again"):
            loop.ns_per_call(10)

        with torch.compiler.set_stance("force_eager"):
            with pytest.raises(CompileError, match="nothing was compiled"):
                case.prepare()
        with pytest.raises(torch._dynamo.exc.Unsupported):
            CASES["add/wrapper/cpu/compile"].prepare()
    """)


@pytest.mark.slow
def test_thunder_runs_leaves_torch_as_it_was_and_fails_on_a_recompile(passes):
    passes("""
        before = set(vars(torch.Tensor)), dict(vars(torch.autograd.Function))
        case = CASES["add/subclass/cpu/thunder"]
        loop = case.prepare()
        assert (set(vars(torch.Tensor)), dict(vars(torch.autograd.Function))) == before
        assert any("/thunder/" in code.co_filename for code in loop.functions())
        with torch.autocast("cpu"), pytest.raises(CompileError, match="compiled again"):
            loop.ns_per_call(10)
        with pytest.raises(ValueError, match="unexpected type"):
            CASES["add/duck/cpu/thunder"].prepare()
    """)


@pytest.mark.slow
def test_torchao_must_really_quantise_and_changes_no_setting(passes):
    passes("""
        CASES["linear/quantised/cpu"].prepare()
        assert torch.get_float32_matmul_precision() == "highest"
        for call in ("add", "relu"):
            case = CASES[f"{call}/quantised/cpu"]
            with pytest.raises(NotImplementedError):
                replace(case, call=replace(case.call, shape=(16, 16))).prepare()

        import torchao.quantization
        torchao.quantization.quantize_ = lambda layer, config: None
        with pytest.raises(TypeError, match="left the weight unquantized"):
            CASES["linear/quantised/cpu"].prepare()
    """)


def test_what_is_missing_is_a_reason_to_skip(monkeypatch):
    for package in ("torchao", "thunder"):
        monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert CASES["linear/quantised/cpu"].skip_reason == "torchao is not installed"
    assert CASES["add/tensor/cpu/thunder"].skip_reason == "lightning-thunder is not installed"
    assert "C++ compiler" in CASES["add/tensor/cpu/compile"].skip_reason


@pytest.mark.slow
def test_a_library_that_breaks_fails_its_cases_and_reaches_no_other(cli, monkeypatch, tmp_path):
    # A second import would fail in another way.
    (tmp_path / "thunder.py").write_text("import torch\ndel torch.add\nraise OSError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    bench = "^add/tensor/cpu$|^linear(_relu)?/tensor/cpu/thunder"
    status, out, _ = cli("run", "--quick", "--all", "-b", bench, "--format=json")
    outcomes = [(case["status"], case["reason"]) for case in json.loads(out)["cases"]]
    assert (status, outcomes) == (3, [("ok", None), *[("failed", "OSError: broken")] * 2])
