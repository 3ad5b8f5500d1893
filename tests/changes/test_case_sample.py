"""Which tests are tried first, and which of the cases that run a change are kept."""

from dispatchbench.changes.goals import Goal, Likelihood
from dispatchbench.changes.varied_sample import Candidate, varied
from dispatchbench.measured.programs.model import Program, Spot
from dispatchbench.targets.program_cases import hashes_in, id_of, short_hash

GOALS = [Goal("lib/ops/edge_index.py", "EdgeIndex.flip", (frozenset(),))]


def case(name, share=0.5, statements=(0,), kind=None, function="f", **more):
    run = frozenset(("head", function, at) for at in statements)
    return Candidate(name, run, {function: share}, kind or name, **more)


def test_the_largest_shares_of_different_kinds_are_kept():
    cases = [case("a", 0.1), case("b", 0.9, kind="same"), case("c", 0.8, kind="same"), case("d")]
    assert varied(cases, 2) == ["b", "d"]


def test_every_changed_statement_gets_a_case_and_so_does_one_that_stands_out():
    cases = [case("best", 0.9), case("branch", 0.1, (0, 1)), case("plain", 0.5)]
    cases += [case("large", 0.1, times_ns=(100, 900)), case("other", function="g")]
    assert varied(cases, 1) == ["best", "branch", "large", "other"]


def test_a_quick_case_beats_a_slow_one_with_a_larger_share():
    assert varied([case("slow", 0.9, expense=20), case("quick", 0.3)], 3) == ["quick"]


def test_a_far_larger_shape_is_kept_however_little_it_is_worth():
    cases = [case("small", 0.9, elements=3), case("large", 0.1, expense=3, elements=512 * 512)]
    assert varied([*cases, case("medium", 0.1, elements=100)], 1) == ["small", "large"]


def test_what_other_cases_cover_needs_none():
    cases = [case("same"), case("branch", statements=(0, 1))]
    assert varied(cases, 3, covered={("head", "f", 0)}) == ["branch"]
    assert varied(cases, 3, covered={("head", "f", 0), ("head", "f", 1)}) == []


def test_hundreds_of_cases_give_a_few():
    assert len(varied([case(str(n), function=str(n % 5)) for n in range(500)], 6)) == 12


def test_touched_files_come_first_and_then_those_that_name_the_change():
    tests = {
        "tests/test_other.py": b"nothing",
        "tests/export/test_use.py": b"EdgeIndex().flip()",
        "tests/ops/test_use.py": b"EdgeIndex().flip()",
        "tests/ops/test_edge_index.py": b"EdgeIndex().flip()",
        "tests/test_touched.py": b"nothing",
    }
    likelihood = Likelihood(tests, {"tests/test_touched.py": b""}, {})
    assert sorted(tests, key=lambda file: likelihood.of_file(file, GOALS)) == list(tests)


def test_in_a_file_the_edited_test_comes_first_and_many_variants_do_not_crowd_out_others():
    old = b"def test_a(): pass\ndef test_new(): 1\ndef test_flip(): flip\ndef test_b(): EdgeIndex\n"
    likelihood = Likelihood({"t.py": old.replace(b"1", b"2")}, {"t.py": old}, {})
    entries = ["test_a", "test_b", *(f"test_flip_cpu_{n}" for n in range(100)), "test_new"]
    ordered = likelihood.ordered("t.py", entries, GOALS)
    assert (ordered[0], ordered[1][:9]) == ("test_new", "test_flip")
    assert ordered.index("test_b") < 20


def test_ids_are_stable_lead_back_to_their_test_and_do_not_collide():
    def spot(entry, folder="/a"):
        return Spot(Program("pytest", folder, "tests/test_q.py"), entry, "f(x)", 0)

    one = id_of(spot("TestQ::test_add[2]"), "test")
    assert (
        one == id_of(spot("TestQ::test_add[2]", "/b"), "test") == "test_add_67e528bc763a/test/cpu"
    )
    assert hashes_in(f"^{one}$") == [
        (short_hash("tests/test_q.py"), short_hash("TestQ::test_add[2]"))
    ]
    assert len({id_of(spot(f"test_add[{n}]"), "test") for n in range(2000)}) == 2000
