"""Reading two large profiles at once, each with the work that needs only that one profile."""

import marshal
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from .limits import MIB
from .model import Profile, Reading

# A smaller file is read faster than a process starts. Two larger ones would take too much memory.
_LEAST_BYTES, _MOST_BYTES = 4 * MIB, 128 * MIB

Read = Callable[[str], Reading]


def read_each(files: Sequence[str], read: Read) -> list[Reading]:
    """Return what ``map`` would. ``read`` must be picklable."""
    sizes = [os.path.getsize(file) if os.path.isfile(file) else 0 for file in files]
    if len(files) != 2 or not all(_LEAST_BYTES <= size <= _MOST_BYTES for size in sizes):
        return list(map(read, files))
    # These imports would add a tenth to the time of a small diff.
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        pending = pool.submit(_packed, read, files[0])
        second = _prepared(read(files[1]))
        first, packed = pending.result()
    fields = marshal.loads(packed)
    vars(profile := Profile(fields["stacks"])).update(fields)
    return [replace(first, profile=profile), second]


def _prepared(reading: Reading) -> Reading:
    profile = reading.profile.ordered()
    profile.self_weights, profile.inclusive_weights, profile.total  # noqa: B018
    return replace(reading, profile=profile)


def _packed(read: Read, file: str) -> tuple[Reading, bytes]:
    """Unlike pickle, marshal keeps names interned, which makes stacks quick to compare."""
    reading = _prepared(read(file))
    return replace(reading, profile=Profile({})), marshal.dumps(vars(reading.profile))
