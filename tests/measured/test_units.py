"""Which code of a test is timed."""

import textwrap

import pytest

from dispatchbench.measured.programs.units import units_of


@pytest.fixture
def units(tmp_path):
    """Map the lines of a test's body, from 1, to their units."""

    def make(body):
        file = tmp_path / "test_it.py"
        file.write_text("def test(self, x):\n" + textwrap.indent(textwrap.dedent(body), "    "))
        exec(compile(file.read_text(), str(file), "exec"), names := {})
        return {line - 1: unit for line, unit in units_of(names["test"].__code__).items()}

    return make


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("y = f(x)", "y = f(x)"),
        ("f(x)", "f(x)"),
        ("return f(x)", "f(x)"),
        ("assert (x + x).tolist() == [2, -2]", "x + x"),
        ("assert f(x).shape == (2,)", "f(x)"),
        ("assert x.shape == (2,)", "x.shape"),
        ("assert not torch.allclose(f(x), x, atol=g())", "f(x)"),
        ("assert (f(x) == x).all()", "f(x)"),
        ("self.assertEqual(f(x), 3)", "f(x)"),
        ("torch.testing.assert_close(x, -x)", "-x"),
        ("assert x == x", "x == x"),
        ("if f(x): pass", "f(x)"),
    ],
)
def test_an_assertion_is_never_timed(units, line, first):
    assert units(line)[1].pieces[0] == first


@pytest.mark.parametrize(
    "line", ["y = 3", "self.assertEqual(x, 3)", "for y in x: return f(y)", "pass", "def g(): f(x)"]
)
def test_some_statements_have_nothing_to_time(units, line):
    assert units(line)[1].pieces == ()


def test_a_loop_is_one_statement_without_its_assertions_and_so_is_each_in_it(units):
    found = units(
        """\
        for n in range(3):
            with self.subTest(n):
                assert len(f(n)) == n
                assert n
        """
    )
    assert found[1].pieces == ("for n in range(3):\n    len(f(n))\n    pass",)
    assert (found[3].pieces[0], found[3].loop) == ("f(n)", found[1])


def test_a_block_that_expects_an_error_is_left_alone(units):
    assert list(units("with pytest.raises(ValueError):\n    f(x)\nf(x)")) == [3]


def test_the_setup_is_what_leads_to_the_statement(units):
    found = units(
        """\
        rows = [x]
        assert not rows
        if rows:
            rows.append(2)
            f(rows)
        rows.clear()
        """
    )
    exec(found[5].setup(), names := {"x": 1})
    assert names["rows"] == [1, 2]
