"""Cases that were stored before reasons had codes, and before every metric had a verdict."""

import pytest

from dispatchbench.base.text import by_side
from dispatchbench.store import comparison_json, migration
from dispatchbench.verdicts.model import Reason

from ..builders import case_change, comparison


def reopened(**fields):
    document = comparison_json.to_json(comparison([case_change("a/b/cpu", "inconclusive")]))
    (case,) = document["cases"]
    del case["reason_code"], case["errors"]
    case.update(fields)
    return comparison_json.from_json(document).cases[0]


@pytest.mark.parametrize(("words", "code"), migration._CODES.items())
def test_the_words_of_a_reason_become_its_code(words, code):
    assert reopened(reason=words).cost.reason.code == code


def test_the_migration_knows_the_reasons_as_they_are_worded():
    assert {Reason(words).code for words in migration._CODES} == {*migration._CODES.values()}


@pytest.mark.parametrize(
    "errors",
    [
        {"base": "boom"},
        {"head": "a; b\nc"},
        {"base": "x", "head": "y: z"},
        {"base": "on both", "head": "on both"},
        {"base": "on head: ", "head": "on head: "},
    ],
)
def test_any_other_words_are_each_sides_error(errors):
    cost = reopened(reason=by_side(errors)).cost
    assert (cost.reason, cost.errors, cost.why) == (None, errors, by_side(errors))


@pytest.mark.parametrize(
    ("name", "base", "head", "verdict"),
    [
        ("retained_bytes", 0, 1600, "slower"),
        ("retained_bytes", 8, 14, "unchanged"),
        ("cycle_objects", 3, 0, "faster"),
        ("instructions", 40_000, 41_000, "slower"),
        ("instructions", 40_000, 40_010, "unchanged"),
    ],
)
def test_a_metric_without_a_verdict_gets_its_rules(name, base, head, verdict):
    assert reopened(**{name: {"base": base, "head": head}}).metrics[name].verdict == verdict


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"retained_bytes": {"base": "x"}}, "retained_bytes"), ({"reason_code": "?"}, "reason_code")],
)
def test_a_damaged_field_is_named(fields, named):
    with pytest.raises(ValueError, match=named):
        reopened(**fields)
