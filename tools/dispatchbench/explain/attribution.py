"""Attributing a case's change to Python functions and their lines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..instruments.pyspy.both_sides import Recording
from ..profiles.causes import is_loop, outside_the_loop
from ..profiles.frames import FrameChange, FunctionChange, LineChange
from ..profiles.model import Profile
from ..profiles.variants import match_variants
from .frames import LEAST_SHARE_OF_CHANGE, explain
from .moves import Moves, find_moves
from .sources import Location, Sources

# Each turn has its own memory layout. A Mann-Whitney test needs four of them for each side.
FEWEST_TURNS = 4
# A frame with this share of the call holds any change, whatever the other frames' shares show.
_NEARLY_ALL = 0.9
# Sampling stops once the findings add up to between these shares of the change.
_EXPLAINED = 0.7, 1.4
# Findings that account for less of the change than this do not explain it, and are withdrawn.
_LEAST_EXPLAINED = 0.4
# Calls are counted exactly, so a frame whose calls changed needs only this share of the change.
_LEAST_SHARE_WITH_CALLS = 0.025
_MOST_FUNCTIONS_LISTED = 30

_Sides = tuple[list[Profile], list[Profile]]


@dataclass(frozen=True)
class Attribution:
    frames: tuple[FrameChange, ...]
    profiles: _Sides
    """Each turn's profile, with line numbers."""
    moved: dict[str, str]
    """New names for the base's frames whose work has moved."""

    def is_settled(self, change_ns: float) -> bool:
        """Check that the first frame and line stand out, and that the findings add up.

        A frame whose other lines are hot is noisier than its changed line, so either may add up.
        """
        first, frames = self.frames[0], [frame for frame in self.frames if frame.finding]
        lines = (line for frame in frames for line in frame.lines if line.finding)
        sums = sum(f.self_change for f in frames), sum(line.self_change for line in lines)
        has_line = not first.lines or first.lines[0].finding
        adds_up = any(_EXPLAINED[0] <= found / change_ns <= _EXPLAINED[1] for found in sums)
        return bool(first.finding and has_line and adds_up)


def attribute(
    recording: Recording, sources: Sources, base_ns: float, head_ns: float
) -> Attribution:
    base, head = (
        [outside_the_loop(p, recording.outer_call) for p in s] for s in recording.profiles
    )
    base, head = _with_generated_code_matched(base, head)
    moves = find_moves(_samples_by_line(base), _samples_by_line(head), sources)

    def new_frame(sampled: str) -> str:
        return moves.get(at := Location.of(sampled), at).frame

    by_frame = (
        [profile.renamed(new_frame) for profile in base],
        [profile.renamed(lambda sampled: Location.of(sampled).frame) for profile in head],
    )
    lines = _line_changes((base, head), sources, moves, base_ns, head_ns)
    moved_ns = _moved_ns(base, moves, base_ns)
    frames = [
        _described(frame, lines[frame.name], moved_ns[frame.name], sources, head_ns - base_ns)
        for frame in _tested(by_frame, base_ns, head_ns)
    ]
    shares = (frame.self_change / (head_ns - base_ns) for frame in frames if frame.finding)
    if sum(share for share in shares if share > 0) < _LEAST_EXPLAINED:
        frames = [replace(frame, finding=frame.finding and False) for frame in frames]
    moved = {str(old): str(new) for old, new in moves.items()}
    return Attribution(tuple(frames), (base, head), moved)


def _with_generated_code_matched(base: list[Profile], head: list[Profile]) -> _Sides:
    def renamed(side: list[Profile], names: dict[str, str]) -> list[Profile]:
        return [profile.renamed(lambda frame: names.get(frame, frame)) for profile in side]

    (old, new), _ = match_variants([Profile.merged(side).frames for side in (base, head)])
    return renamed(base, old), renamed(head, new)


def _samples_by_line(profiles: Sequence[Profile]) -> dict[Location, float]:
    samples: dict[str, float] = defaultdict(int)
    for stack, weight in Profile.merged(profiles).stacks.items():
        for sampled in set(stack):
            samples[sampled] += weight
    return {Location.of(sampled): weight for sampled, weight in samples.items()}


def _tested(sides: _Sides, base_ns: float, head_ns: float) -> list[FrameChange]:
    """A finding must also have changed its share. Equal shares would blame the largest frame."""
    shares = {frame.name: frame for frame in explain(*sides, base_ns, base_ns)}
    tested = []
    for frame in explain(*sides, base_ns, head_ns):
        share = shares[frame.name]
        shifted = bool(share.finding) and share.self_change * frame.self_change > 0
        holds_all = min(share.base_self, share.head_self) >= _NEARLY_ALL * base_ns
        tested.append(replace(frame, finding=frame.finding and (shifted or holds_all)))
    return tested


def _line_changes(
    sides: _Sides, sources: Sources, moves: Moves, base_ns: float, head_ns: float
) -> dict[str, list[LineChange]]:
    came_from = {new: old for old, new in moves.items() if new.line}
    known: dict[tuple[str, LineChange], str] = {}

    def name_of(at: Location, line: LineChange) -> str:
        return known.setdefault((at.frame, line), str(len(known)))

    def on_base(sampled: str) -> str:
        new = moves.get(at := Location.of(sampled), at)
        if at not in moves and (line := sources.on_base(at)).head_line:
            new = Location(at.frame, line.head_line)
        old = came_from.get(new)
        return name_of(new, sources.moved(old, new) if old else sources.on_base(at))

    def on_head(sampled: str) -> str:
        old = came_from.get(at := Location.of(sampled))
        return name_of(at, sources.moved(old, at) if old else sources.on_head(at))

    def tops(profile: Profile) -> Profile:
        return Profile.of((stack[-1:], weight) for stack, weight in profile.stacks.items())

    by_line = (
        [tops(p).renamed(on_base) for p in sides[0]],
        [tops(p).renamed(on_head) for p in sides[1]],
    )
    tested, keys = _tested(by_line, base_ns, head_ns), list(known)
    lines = defaultdict(list)
    for each in tested:
        frame, line = keys[int(each.name)]
        if line.text:
            costs = {"base_self": each.base_self, "head_self": each.head_self}
            lines[frame].append(replace(line, **costs, finding=each.finding))  # type: ignore[arg-type]
    return lines


def _moved_ns(base: Sequence[Profile], moves: Moves, base_ns: float) -> dict[str, dict[str, float]]:
    """For each frame on the head, the base's time that came to it from each other frame."""
    moved: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for profile in base if moves else ():
        for stack, weight in profile.scaled_to(base_ns / len(base)).stacks.items():
            if (at := Location.of(stack[-1])) in moves:
                moved[moves[at].frame][at.frame] += weight
    return moved


def _described(
    frame: FrameChange,
    lines: Sequence[LineChange],
    moved_ns: dict[str, float],
    sources: Sources,
    change_ns: float,
) -> FrameChange:
    # A new line stands out long before a frame does whose other lines are hot.
    found_ns = sum(line.self_change for line in lines if line.finding)
    by_lines = bool(found_ns) and frame.self_change / found_ns >= 1 / 2
    by_lines &= abs(frame.self_change) >= LEAST_SHARE_OF_CHANGE * abs(change_ns)
    source = max(moved_ns, key=moved_ns.__getitem__, default=None)
    base_calls, head_calls = sources.calls(frame.name) or (None, None)
    if source and not base_calls and source not in sources.head:
        base_calls = (sources.calls(source) or (0, 0))[0]
    # Removing a piece of work saves a little in each of many functions.
    least_ns = _LEAST_SHARE_WITH_CALLS * abs(change_ns)
    more_calls = (head_calls or 0) - (base_calls or 0)
    by_calls = (more_calls > 0 and (frame.low or 0) > least_ns) or (
        more_calls < 0 and (frame.high or 0) < -least_ns
    )
    return replace(
        frame,
        finding=by_lines or by_calls or frame.finding,
        base_calls=base_calls,
        head_calls=head_calls,
        moved_from=source,
        moved=sum(moved_ns.values()) if source else None,
        lines=tuple(lines),
    )


def function_changes(sources: Sources) -> tuple[FunctionChange, ...]:
    """List what tracing alone shows: calls that differ in number, and changed lines that ran."""
    changes = []
    for name in dict.fromkeys([*sources.head, *sources.base]):
        base, head = sources.base.get(name), sources.head.get(name)
        ran = [sources.on_head(Location(name, line)) for line in head.lines] if head else []
        ran += [sources.on_base(Location(name, line)) for line in base.lines] if base else []
        touched = tuple(dict.fromkeys(line for line in ran if line.status))
        calls = sources.calls(name) or (0, 0)
        if not is_loop(name) and (touched or calls[0] != calls[1]):
            changes.append(FunctionChange(name, calls[0], calls[1], touched))
    changes.sort(key=lambda each: (not each.lines, -abs(each.head_calls - each.base_calls)))
    return tuple(changes[:_MOST_FUNCTIONS_LISTED])
