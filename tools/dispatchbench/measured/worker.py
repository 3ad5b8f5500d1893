"""Answer the controlling process's requests, one JSON line each way, until it disconnects.

    python bootstrap.py launch PLAN bootstrap.py worker SOCKET_FD

A reply's one key is "result", "raised", "died" (of a fork that did the work) or "exit".
"""

import json
import os
import socket
import sys
from typing import BinaryIO

from . import requests
from .errors import Raised
from .forks import Died
from .session import Ends, ForkFailed, Session
from .timing.layout import with_room_for_frames


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    with_room_for_frames(_Server(channel).serve)


class _Server:
    def __init__(self, channel: socket.socket) -> None:
        self._lines: BinaryIO = channel.makefile("rb")
        self._session = Session(channel, self._stay)
        self._waiting = b""
        """A request that came while a program was open, and that must wait for its end."""

    def serve(self, ends: Ends = lambda name: False) -> None:
        while line := self._waiting or self._lines.readline():
            name, arguments, keywords = json.loads(line)
            self._waiting = line * ends(name)
            if self._waiting:
                return
            handler = getattr(requests, name).__wrapped__
            try:
                reply = {"result": handler(self._session, *arguments, **keywords)}
            except ForkFailed as error:
                why = error.outcome
                reply = {"died": why.status} if isinstance(why, Died) else {"raised": why}
            except Exception as error:
                reply = {"raised": Raised.of(error)}
            # A request that stayed in a program has had its reply.
            if not self._waiting:
                self._session.send(**reply)

    def _stay(self, ends: Ends) -> None:
        self.serve(ends)
        if not self._waiting:
            os._exit(0)
