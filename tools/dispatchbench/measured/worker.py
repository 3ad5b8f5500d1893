"""Answer the controlling process's requests, one JSON line each way, until it disconnects.

    python bootstrap.py launch PLAN bootstrap.py worker SOCKET_FD

A reply's one key is "result", "raised", "died" (of a fork that did the work) or "exit".
"""

import json
import socket
import sys

from . import requests
from .errors import Raised
from .forks import Died
from .session import ForkFailed, Session


def main() -> None:
    session = Session(socket.socket(fileno=int(sys.argv[1])))
    session.channel.set_inheritable(False)
    for line in session.channel.makefile("rb"):
        name, arguments, keywords = json.loads(line)
        try:
            reply = {"result": getattr(requests, name).__wrapped__(session, *arguments, **keywords)}
        except ForkFailed as error:
            outcome = error.outcome
            reply = {"died": outcome.status} if isinstance(outcome, Died) else {"raised": outcome}
        except Exception as error:
            reply = {"raised": Raised.of(error)}
        session.send(**reply)
