"""What a worker keeps from one job to the next."""

from dataclasses import replace

from kfds.pipeline.messages import Outcome, SourceJob, WorkerSetup
from kfds.pipeline.worker.process_source import process_source
from kfds.selection.method import Method


class Session:
    def __init__(self) -> None:
        self.ready_methods: dict[str, Method] = {}

    def set_up(self, setup: WorkerSetup) -> None:
        if setup.selector:
            # A second setup only adds what was fitted to the same method.
            self.identity = f"{setup.selector.name} {setup.selector.params} {setup.device}"
            method = self.ready_methods.get(self.identity, setup.selector.method)
            setup = replace(setup, selector=replace(setup.selector, method=method))
        self.setup = setup

    def run(self, job: SourceJob) -> Outcome:
        return process_source(self.setup, job, lambda: None, self.set_up_method)

    def set_up_method(self) -> None:
        assert self.setup.selector
        if self.identity not in self.ready_methods:
            self.setup.selector.method.setup_on(self.setup.device)
            self.ready_methods[self.identity] = self.setup.selector.method
