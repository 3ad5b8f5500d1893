"""Telling the host's processes in a Chrome trace from the devices, whose timelines run beside."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from .trace_events import Event

_HOST_LABEL = "CPU"
# torch writes `GPU 0`, XLA writes `/device:TPU:0`, and torch's old profiler `CUDA functions`.
_DEVICE = re.compile(r"([A-BD-Z]PU|MTIA) \d+$|/device:(?!CPU)|CUDA functions$")
# Every backend adds categories for its device, but these few of torch's are always the host's.
_ON_HOST = re.compile(
    r"cpu_op|python_function|user_annotation|Operator|Runtime|(?!mtia)\w+_(runtime|driver)"
)


@dataclass
class _Process:
    names: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)
    categories: set[str] = field(default_factory=set)
    has_streams: bool = False

    def is_host(self) -> bool:
        if self.labels:
            return _HOST_LABEL in self.labels
        return any(map(_ON_HOST.fullmatch, self.categories))

    def is_device(self, pid: str, beside_host: bool) -> bool:
        """``beside_host`` says that the trace is torch's, in which every process has a role."""
        if any(map(_DEVICE.match, (pid, *self.names, *self.labels))):
            return True
        if self.labels:
            return beside_host and self.labels != {_HOST_LABEL}
        # Tools that trim a trace often drop the events that describe its processes.
        return not (self.names or self.is_host()) and (beside_host or self.has_streams)


def on_device(events: Iterable[Event]) -> Callable[[Event], bool]:
    """Return a test of whether an event ran on a device. A process may be described anywhere."""
    processes = defaultdict[str, _Process](_Process)
    for event in events:
        process, args = processes[str(event.pid)], event.args
        if event.ph in ("X", "B"):
            process.categories.add(event.cat)
            process.has_streams |= args is not None and args.stream is not None
        elif event.ph == "M" and args and event.name == "process_name":
            process.names.add(str(args.name))
        elif event.ph == "M" and args and event.name == "process_labels":
            process.labels.add(str(args.labels))
    hosts = {pid for pid, process in processes.items() if process.is_host()}
    devices = {pid for pid, process in processes.items() if process.is_device(pid, bool(hosts))}

    def test(event: Event) -> bool:
        pid = str(event.pid)
        # A device's pid is its index, which a host process in a container can have too.
        return pid in devices and not (pid in hosts and _ON_HOST.fullmatch(event.cat))

    return test
