"""The part of the instrument that runs in the measured process."""

import sys


def measure(loop):
    events = []

    def trace(frame, event, argument):
        events.append(event)
        return trace

    with loop.around():
        sys.settrace(trace)
        try:
            loop.elapsed_ns(1)
        finally:
            sys.settrace(None)
    return events.count("line")
