"""What the requests return. Both kinds of process import this, so it does not import torch."""

import enum
from dataclasses import dataclass, field

from .forks import Died


@dataclass(frozen=True)
class Location:
    """``Installation``, in the controlling process, explains the fields."""

    version: str | None
    folders: list[str]
    built_in: str | None
    shadowed: list[str]


@dataclass(frozen=True)
class Versions:
    python: str
    python_build: str
    platform: str
    torch: str
    torch_commit: str | None
    cuda: str | None


@dataclass(frozen=True)
class Imported:
    versions: Versions
    files: dict[str, str]
    """By name, the file of each loaded module of the package and its siblings."""
    libraries: list[str]
    """The real path of each binary that the process has loaded. Only Linux lists them."""


@dataclass(frozen=True)
class Gpu:
    """``Provenance``, in the controlling process, explains the fields."""

    cuda_launch_blocking: bool
    gpu: str | None = None
    gpu_driver: str | None = None
    gpu_exclusive: bool = False
    gpu_contexts: int | None = None


@dataclass(frozen=True)
class Search:
    """A source's work that is too slow or risky for every process. Each side does it in a fork."""

    setting: str
    """The setting that afterward names a JSON file of what was found, if anything was."""
    subject: str
    remedy: str
    """What is searched for, and a sentence on what the user can do if the search fails."""


@dataclass(frozen=True)
class ListedCase:
    """Each field is an attribute of the measured process's ``Case``."""

    id: str
    expression: str
    plain_id: str
    """The id of the same call on a plain Tensor."""
    skip_reason: str | None
    default: bool = True
    device: str = "cpu"
    executor: str = "eager"
    process: str = "eager"
    """Cases may share a process only if they have the same value here."""
    synchronizes: bool = False
    """Whether each call waits for the GPU."""
    lacks_route: bool = False
    """Whether it is skipped because a function that it calls does not exist here."""
    needs_trial: bool = False
    is_in_program: bool = False
    """Whether it is measured inside a paused test, benchmark or script of the user's."""


@dataclass(frozen=True)
class StatementTrial:
    """What running a statement before any timing showed."""

    call_ns: float
    drifts: bool
    growth: float | None
    """The factor by which many calls changed its time, or None if it is too slow to repeat."""
    resized: tuple[str, ...]
    """The variables whose size the calls changed."""


@dataclass(frozen=True)
class Slices:
    times_ns: list[list[float]]
    """The time per call in each block of each time slice."""
    total_ns: float


class OtherSide(str, enum.Enum):
    """Why a side could not take its time slices."""

    STOPPED = "stopped"
    """The other side raised or died, and reports the cause itself."""
    HUNG = "hung"
    """The other side has kept the token for longer than the timeout."""


@dataclass(frozen=True)
class Round:
    reference: str
    raw_ns: float
    ratio: float
    """The call's time as a multiple of the reference workload's time."""


@dataclass(frozen=True)
class Survey:
    """A part that was not asked for is None."""

    round: Round | None
    loop_share: float | None
    code_digest: str | None


@dataclass(frozen=True)
class FunctionRun:
    """A Python function that a case calls on one side."""

    name: str
    """Its name in a profile, without a line number."""
    file: str
    calls: float
    """How often one call of the case calls it."""
    lines: tuple[int, ...]


@dataclass(frozen=True)
class Sample:
    """A case's first call, and the memory that its calls leave."""

    retained_bytes: int
    cycle_objects: float
    cycle_types: tuple[str, ...]
    last_batch: int
    """The number of calls in the last batch for which memory was watched."""
    first_call_ns: float | None = None
    """The time without ``imports_ns``."""
    imports_ns: dict[str, float] = field(default_factory=dict)
    retained_gpu_bytes: int | None = None
    """None if the process has not used CUDA."""


@dataclass(frozen=True)
class Part:
    """A call's result, or a value inside it. A field that does not apply is None."""

    path: str
    """Where it is, such as `[0]`. A dot marks an attribute, which is the type's own business."""
    type: str
    dtype: str | None = None
    shape: str | None = None
    values: tuple[float, ...] | None = None
    """Evenly spaced elements. If they skip any, the mean of each stretch follows."""
    text: str | None = None
    is_default: bool = False
    """Whether it is an attribute of the class, which the call did not set."""


@dataclass(frozen=True)
class LongRun:
    """Two costs that short blocks miss, as shares of the time of the ordinary calls."""

    rare_share: float
    """The time of work that only a few calls do."""
    thread_share: float
    """The processor time of other threads."""


@dataclass(frozen=True)
class Path:
    """One way through a function, and how often one call of a case takes it."""

    file: str
    function: str
    """Its name, without its class."""
    lines: tuple[int, ...]
    calls: float


@dataclass(frozen=True)
class Inspected:
    """What one case gave. A case that raised keeps the lines that it ran before that."""

    lines: dict[str, list[int]] = field(default_factory=dict)
    call_ns: float = 1.0
    """The rough time of a traced case."""
    modules: list[str] = field(default_factory=list)
    """For a traced statement of the user's, the loaded modules that an ancestor may share."""
    paths: list[Path] = field(default_factory=list)
    sample: Sample | None = None
    result: list[Part] | None = None
    long_run: LongRun | None = None
    raised: str | None = None
    died: Died | None = None
