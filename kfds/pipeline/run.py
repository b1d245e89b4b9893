"""Carrying out a plan: claim the folder, see what is left to do, do it, finish."""

import dataclasses
from dataclasses import dataclass

from kfds.pipeline import resume
from kfds.pipeline.claim import claim
from kfds.pipeline.finish import finish
from kfds.pipeline.jobs import Task
from kfds.pipeline.output import Output
from kfds.pipeline.plan import Plan, ShardPlan
from kfds.pipeline.pool import PackedTask, Pool
from kfds.pipeline.progress import Progress
from kfds.pipeline.shards import run_sources, write_shards
from kfds.pipeline.trial import estimate, fit_threshold
from kfds.sources.clip import Clip
from kfds.store.header import MANIFEST, Header
from kfds.store.manifest import Manifest


@dataclass
class Run:
    plan: Plan
    task: Task
    pool: Pool
    output: Output
    show_progress: bool

    def estimate(self) -> list[tuple[str, str]]:
        self._settle_threshold(None)
        return estimate(self.pool, self.task, self.plan)

    def execute(self, overwrite: bool, engine: str, workers: int | None) -> tuple[Header, bool]:
        """The dataset's header, and whether anything had to be written."""
        output, plan = self.output, self.plan
        PackedTask.of(
            self.task
        )  # a method that cannot be sent must fail before anything is written
        with claim(output):
            if not overwrite and output.size(MANIFEST) is not None:
                manifest = Manifest(output.location)
                self._settle_threshold(manifest.header.fitted_threshold)
                shards = resume.continue_finished(output, plan, manifest, self._retry)
                if not shards:
                    return manifest.header, False
            elif begun := resume.unfinished(output, plan, overwrite):
                self._settle_threshold(begun.fitted_threshold)
                shards = resume.continue_unfinished(output, plan, self._retry)
            else:
                self._settle_threshold(None)
                output.clear_work()
                resume.start(output, plan)
                shards = plan.shards
            self._write(shards, engine, workers)
            return finish(output, plan), True

    def _settle_threshold(self, known: float | None) -> None:
        """Turn a --dataset-ratio budget into the threshold that it stands for."""
        selector = self.task.selector
        if selector and selector.budget.kind == "dataset_ratio":
            threshold = fit_threshold(self.pool, self.task, self.plan) if known is None else known
            self.plan.header.fitted_threshold = threshold
            self.task = dataclasses.replace(self.task, selector=selector.at_threshold(threshold))

    def _retry(self, sources: list[list[Clip]]) -> set[str]:
        with self.output.scratch() as scratch:
            outcomes = run_sources(self.pool, PackedTask.of(self.task), sources, scratch)
            return {failure.clip for _, outcome in outcomes for failure in outcome.failures}

    def _write(self, shards: list[ShardPlan], engine: str, workers: int | None) -> None:
        progress = Progress(self.output, len(self.plan), shards, self.show_progress)
        work = PackedTask.of(self.task), shards, self.output, self.task.settings.format, progress
        with progress.bar:
            if engine == "ray":
                from kfds.pipeline.ray_engine import write_shards_on_ray

                write_shards_on_ray(
                    *work, workers=workers, timeout_seconds=self.pool.timeout_seconds
                )
            else:
                write_shards(self.pool, *work)
