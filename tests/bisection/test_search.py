import math

from hypothesis import given
from hypothesis import strategies as st

from dispatchbench.bisection.search import Level, Search


def searched(levels, broken=(), noise=0.001):
    asked = []

    def measure(position, threshold):
        asked.append(position)
        share = levels[position]
        return None if position in broken else Level(share, share - noise, share + noise)

    search = Search(len(levels) - 1, levels[-1])
    search.run(measure)
    assert len(asked) == len(set(asked))
    return search, asked


@given(st.data(), st.integers(1, 300), st.sampled_from([0.15, -0.4]))
def test_a_step_in_either_direction_is_found_by_halving(data, last, size):
    step = data.draw(st.integers(1, last))
    search, asked = searched([size * (position >= step) for position in range(last + 1)])
    assert (search.before, search.after) == search.surely == (step - 1, step)
    assert len(asked) <= math.ceil(math.log2(last))


@given(st.data(), st.integers(2, 40))
def test_only_broken_commits_are_left_between_the_ends(data, last):
    step = data.draw(st.integers(1, last))
    broken = data.draw(st.sets(st.integers(1, last - 1)))
    search, _ = searched([0.1 * (position >= step) for position in range(last + 1)], broken)
    assert search.before < step <= search.after
    assert set(range(search.before + 1, search.after)) <= broken


def test_of_two_steps_the_larger_is_found():
    search, _ = searched([0, 0, 0.03, 0.03, 0.03, 0.03, 0.13, 0.13, 0.13])
    assert (search.after, search.rest(1.05)) == (6, [])
    (earlier,) = search.rest(1.02)
    earlier.run(lambda at, _: Level(*[0.03 * (at >= 2)] * 3))
    assert earlier.after == 2


def test_a_gradual_change_leaves_every_commit_a_candidate():
    assert searched([position / 100 for position in range(9)])[0].surely == (0, 8)


def test_a_doubtful_step_does_not_narrow_the_candidates():
    assert searched([0, 0, 0, 0.1, 0.1], noise=0.06)[0].surely == (0, 4)
