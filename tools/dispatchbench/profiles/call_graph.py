"""Inclusive costs from the costs of calls, which count the same work again on each recursion."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

# Producers round each cost on its own, so two sums of the same work differ slightly.
_ROUNDING = 0.99


def inclusive_costs(
    own: Mapping[str, int], calls: Mapping[tuple[str, str], int]
) -> tuple[dict[str, int], set[str]]:
    """Return each function's inclusive cost, and the functions for which that is an upper bound.

    Functions that call one another form a cycle, whose cost as a whole is known. If all the calls
    into a cycle go to one function, that is its cost. The calls do not show how the others overlap.
    """
    calls = {pair: cost for pair, cost in calls.items() if pair[0] != pair[1]}
    cycle_of = _cycles(own, calls)
    inclusive, whole = Counter(own), Counter[str]()
    received, entering = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for function, cost in own.items():
        whole[cycle_of[function]] += cost
    for (caller, callee), cost in calls.items():
        inclusive[caller] += cost
        received[callee] += cost
        if cycle_of[caller] != cycle_of[callee]:
            whole[cycle_of[caller]] += cost
            entering[cycle_of[callee]][callee] += cost

    sizes, bounded = Counter(cycle_of.values()), set()
    # A cycle in which the recording began was also entered by a call that the file does not have.
    known = {cycle for cycle, e in entering.items() if e.total() >= _ROUNDING * whole[cycle]}
    for function, cycle in cycle_of.items():
        if sizes[cycle] == 1:
            continue
        if cycle in known and entering[cycle].keys() == {function}:
            inclusive[function] = whole[cycle]
            continue
        limit = min(whole[cycle], received[function]) if cycle in known else whole[cycle]
        inclusive[function] = min(inclusive[function], limit)
        bounded.add(function)
    return dict(inclusive), bounded


def _cycles(functions: Iterable[str], calls: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Name each function's strongly connected component, by Kosaraju's algorithm."""
    callees, callers = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for caller, callee in calls:
        callees[caller].append(callee)
        callers[callee].append(caller)
    seen = set[str]()
    finished = [f for root in [*functions, *callees] for f in _postorder(root, callees, seen)]
    seen = set()
    return {f: root for root in reversed(finished) for f in _postorder(root, callers, seen)}


def _postorder(root: str, edges: Mapping[str, list[str]], seen: set[str]) -> Iterator[str]:
    path = [] if root in seen else [(root, iter(edges.get(root, ())))]
    seen.add(root)
    while path:
        if (following := next((f for f in path[-1][1] if f not in seen), None)) is None:
            yield path.pop()[0]
        else:
            seen.add(following)
            path.append((following, iter(edges.get(following, ()))))
