"""Where a build's jobs run."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager

from kfds.pipeline.messages import Job, Outcome, WorkerSetup


class Pool(AbstractContextManager["Pool"]):
    size = 1  # how many jobs run at once

    @abstractmethod
    def set_up(self, setup: WorkerSetup) -> None:
        """For the jobs that follow."""

    @abstractmethod
    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes in the order of the jobs."""


class InlinePool(Pool):
    """Runs jobs in the calling process, where a debugger can follow. Nothing can time out."""

    def __init__(self) -> None:
        from kfds.pipeline.worker.session import Session  # other builds leave FFmpeg to workers

        self.session = Session()

    def __exit__(self, *exception: object) -> None:
        pass

    def set_up(self, setup: WorkerSetup) -> None:
        self.session.set_up(setup)

    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        return ((job, self.session.run(job)) for job in jobs)
