"""One side's part in taking turns with the other side's process.

The two hand a token back and forth through named pipes. Going through the controlling process
would make a turn several times as long, and the machine's speed changes within a millisecond.
"""

from __future__ import annotations

import contextlib
import os
import resource
import select
import time
from collections.abc import Callable, Iterator

from .loop import Loop

_WAITING_S = 0.5


class OtherSideStopped(Exception):
    """It raised or died, and gives its own reason."""


class OtherSideHung(Exception):
    """It has kept the token for longer than is allowed."""


class Token:
    def __init__(
        self, inbox: int, outbox: int, timeout_s: float, heartbeat: Callable[[], None]
    ) -> None:
        self._inbox, self._outbox = inbox, outbox
        self._timeout_s, self._heartbeat = timeout_s, heartbeat
        self._poll = select.poll()
        self._poll.register(inbox, select.POLLIN)

    def give(self) -> None:
        try:
            os.write(self._outbox, b".")
        except BrokenPipeError:
            raise OtherSideStopped from None

    def wait(self) -> None:
        waited_s = 0.0
        while not self._poll.poll(1000 * _WAITING_S):
            self._heartbeat()
            if (waited_s := waited_s + _WAITING_S) >= self._timeout_s:
                raise OtherSideHung
        if not os.read(self._inbox, 1):
            raise OtherSideStopped
        self._heartbeat()


@contextlib.contextmanager
def connected(
    inbox: str, outbox: str, timeout_s: float, heartbeat: Callable[[], None]
) -> Iterator[Token]:
    """Waits for the other side to connect too. Leaving the block tells it that this side has."""
    with contextlib.ExitStack() as stack:
        ends = {}
        # Opening one end waits for the other, so both sides take the pipes in one order.
        for path in sorted((inbox, outbox)):
            ends[path] = os.open(path, os.O_RDONLY if path == inbox else os.O_WRONLY)
            stack.callback(os.close, ends[path])
        yield Token(ends[inbox], ends[outbox], timeout_s, heartbeat)


def take(
    loop: Loop, token: Token, mine: list[bool], calls: int, blocks: int
) -> tuple[list[list[float]], float]:
    """``mine`` says of each turn whether it is this side's.

    Returns the time of a call in each block of this side's turns, and the total time in ns.
    """
    turns: list[list[float]] = []
    total_ns = 0.0
    # Only the holder of the token works, before the first turn and after the last one too.
    holding = not mine[0]
    with loop.around():
        for is_mine in [*mine, not mine[-1]]:
            if is_mine != holding:
                (token.wait if is_mine else token.give)()
                holding = is_mine
            if is_mine and len(turns) < len(mine) // 2:
                times_ns, turn_ns = _turn(loop, calls, blocks)
                turns.append(times_ns)
                total_ns += turn_ns
    return turns, total_ns


def _turn(loop: Loop, calls: int, blocks: int) -> tuple[list[float], float]:
    """One more block goes first, to take the caches back. It counts only toward the total."""
    waits, cpu_ns = _waits(), time.thread_time_ns()
    elapsed_ns = [loop.elapsed_ns(calls) for _ in range(blocks + 1)]
    cpu_ns = time.thread_time_ns() - cpu_ns
    # Unless the call itself waited, any time off the core went to another process.
    total_ns = sum(elapsed_ns) if _waits() > waits else min(sum(elapsed_ns), cpu_ns)
    return [round(max(ns, 0.0) / calls, 2) for ns in elapsed_ns[1:]], total_ns


def _waits() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
