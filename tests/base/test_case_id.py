import pytest

from dispatchbench.base.case_id import CaseId, case_of
from dispatchbench.changes.selection import select

QUANTIZED = "linear/quantised/cpu"


@pytest.mark.parametrize("text", ["add/tensor/cpu", "add/subclass/cuda/compile"])
def test_an_id_survives_parsing(text):
    assert str(CaseId.parse(text)) == text
    assert case_of(f"normalised.track_{text}") == text


def test_related_ids():
    case = CaseId.parse("add/subclass/cuda/compile")
    assert case.changed(operand="tensor") == "add/tensor/cuda/compile"
    assert case.changed(executor="eager") == "add/subclass/cuda"
    assert case_of("mine.time_add") is None


@pytest.mark.parametrize("text", ["add", "add/tensor", "add//cpu", "a/b/c/d/e"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a case id"):
        CaseId.parse(text)


@pytest.mark.parametrize("pattern", ["quantised", "^linear/quantized/"])
def test_a_filter_takes_either_spelling(pattern):
    assert select(["linear/tensor/cpu", QUANTIZED], [pattern]) == [QUANTIZED]
