"""A session in a worker process, which talks to its pool through pipes."""

import math
import pickle
import sys
import time
from typing import IO

from kfds.pipeline.messages import Job, PackedSetup, Reply
from kfds.pipeline.worker.session import Session


class PipedSession(Session):
    def __init__(self, replies: IO[bytes]) -> None:
        super().__init__()
        self.replies = replies

    def serve(self, requests: IO[bytes]) -> None:
        while True:
            request: Job | tuple[PackedSetup, float] = pickle.load(requests)
            self.last_reply = time.monotonic()
            try:
                if isinstance(request, Job):
                    self._reply(Reply.DONE, self.run(request))
                else:
                    setup, self.heartbeat_seconds = request
                    sys.path[:] = dict.fromkeys([*sys.path, *setup.paths])
                    self.set_up(pickle.loads(setup.pickled))
                    self._reply(Reply.DONE)
            except Exception as error:
                self._reply(Reply.ERROR, error)

    def heartbeat(self) -> None:
        if time.monotonic() - self.last_reply > self.heartbeat_seconds:
            self._reply(Reply.HEARTBEAT)

    def fetched(self) -> None:
        self._reply(Reply.FETCHED)

    def setting_up(self) -> None:
        self._reply(Reply.SETTING_UP)
        self.last_reply = -math.inf  # so that the next heartbeat is sent, and restarts the timeout

    def _reply(self, kind: Reply, value: object = None) -> None:
        self.replies.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        self.replies.flush()
        self.last_reply = time.monotonic()
