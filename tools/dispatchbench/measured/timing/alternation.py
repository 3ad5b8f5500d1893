"""Alternating time slices with the other side's process.

The two processes pass a token through named pipes. Going through the controlling process would make
a slice several times as long, and the machine's speed changes within a millisecond.
"""

import contextlib
import os
import select
from collections.abc import Callable, Iterator

from ..replies import OtherSide
from .collector import Collector
from .loop import Loop
from .own_time import own_time

_POLL_S = 0.5


class TokenLost(Exception):
    def __init__(self, cause: OtherSide) -> None:
        self.cause = cause


class Token:
    def __init__(
        self, inbox: int, outbox: int, timeout_s: float, heartbeat: Callable[[], None]
    ) -> None:
        self._inbox, self._outbox = inbox, outbox
        self._timeout_s, self._heartbeat = timeout_s, heartbeat
        os.set_blocking(inbox, False)
        self._poll = select.poll()
        self._poll.register(inbox, select.POLLIN)

    def give(self) -> None:
        try:
            os.write(self._outbox, b".")
        except BrokenPipeError:
            raise TokenLost(OtherSide.STOPPED) from None

    def wait(self) -> None:
        waited_s = 0.0
        while True:
            # On macOS, `poll` never reports that a named pipe was closed. Only a read shows it.
            self._poll.poll(1000 * _POLL_S)
            try:
                token = os.read(self._inbox, 1)
                break
            except BlockingIOError:
                self._heartbeat()
            if (waited_s := waited_s + _POLL_S) >= self._timeout_s:
                raise TokenLost(OtherSide.HUNG)
        if not token:
            raise TokenLost(OtherSide.STOPPED)
        self._heartbeat()


@contextlib.contextmanager
def connected(
    inbox: str, outbox: str, timeout_s: float, heartbeat: Callable[[], None]
) -> Iterator[Token]:
    """Wait until the other side connects too. Leaving the block tells it that this side stopped."""
    with contextlib.ExitStack() as stack:
        ends = {}
        # Opening a pipe blocks until its other end is open, so both sides use the same order.
        for path in sorted((inbox, outbox)):
            ends[path] = os.open(path, os.O_RDONLY if path == inbox else os.O_WRONLY)
            stack.callback(os.close, ends[path])
        yield Token(ends[inbox], ends[outbox], timeout_s, heartbeat)


def take(
    loop: Loop, token: Token, mine: list[bool], calls: int, blocks: int, refill: bool = True
) -> tuple[list[list[float]], float]:
    """Run this side's time slices. ``mine`` holds, for each slice, whether this side runs it.

    With ``refill``, an extra first block refills the caches, and counts only toward the total.
    Return the time per call in each block of each slice, and the total time, both in ns.
    """
    slices: list[list[float]] = []
    total_ns = collecting_ns = 0.0
    # Only the side that holds the token runs, even before the first slice and after the last.
    holding, rounds = not mine[0], len(mine) // 2
    with loop.around(), Collector() as collector:
        for is_mine in [*mine, not mine[-1]]:
            if is_mine != holding:
                (token.wait if is_mine else token.give)()
                holding = is_mine
            if is_mine and len(slices) < rounds:
                times_ns, slice_ns = _turn(loop, collector, calls, blocks + refill)
                slices.append(times_ns[refill:])
                total_ns += slice_ns
                if len(slices) == rounds:
                    collecting_ns = collector.finish(rounds * (blocks + refill) * calls)
        total_ns += collector.total_ns
    return [[round(ns + collecting_ns, 2) for ns in times] for times in slices], total_ns


def _turn(loop: Loop, collector: Collector, calls: int, blocks: int) -> tuple[list[float], float]:
    """Time one slice."""
    elapsed_ns: list[float] = []
    before_ns = collector.total_ns

    def run() -> float:
        elapsed_ns.extend(loop.block_ns(collector, calls) for _ in range(blocks))
        return sum(elapsed_ns) + collector.total_ns - before_ns

    total_ns = max(own_time(run) - (collector.total_ns - before_ns), 0.0)
    return [ns / calls for ns in elapsed_ns], total_ns
