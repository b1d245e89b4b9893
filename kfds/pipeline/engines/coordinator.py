"""Carrying out a plan: lock the folder, see what is left to do, do it, finish."""

from dataclasses import replace

from kfds.clips.clip import Clip
from kfds.errors import BuildError
from kfds.options.building import BuildOptions
from kfds.pipeline.engines.estimate import estimate
from kfds.pipeline.engines.fitting import fit_method
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.processes import PackedSetup
from kfds.pipeline.engines.progress import Progress
from kfds.pipeline.engines.write_shards import run_sources, write_shards
from kfds.pipeline.messages import WorkerSetup
from kfds.pipeline.output import resume
from kfds.pipeline.output.finish import finish, refuse_names_in_edits, tidy
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.lock import lock_output
from kfds.pipeline.parts import parts_by_name
from kfds.pipeline.plan import Plan, ShardPlan
from kfds.selection.selector import Selector
from kfds.store.header import MANIFEST, Header
from kfds.store.manifest import Manifest


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        selector: Selector | None,
        output: Output,
        pool: Pool,
        options: BuildOptions,
    ) -> None:
        self.plan, self.output, self.pool, self.options = plan, output, pool, options
        self.setup = WorkerSetup(
            plan.header.settings, selector, options.max_pixels, options.dry_run, options.device
        )

    def estimate(self) -> list[tuple[str, str]]:
        self._fit(None)
        return estimate(self.pool, self.setup, self.plan)

    def build(self) -> tuple[Header, bool]:
        """The dataset's header, and whether anything had to be written."""
        output, plan, overwrite = self.output, self.plan, self.options.overwrite
        self.pool.set_up(self.setup)
        shards: list[ShardPlan] | None
        with lock_output(output):
            if plan.header.settings.anonymize:
                refuse_names_in_edits(output, plan.header)
            if plan.updates:
                if (shards := self._begin_update(plan.updates)) is None:
                    return plan.updates, False
            elif not overwrite and output.size(MANIFEST) is not None:
                manifest = Manifest(output.location)
                tidy(output, manifest.header)
                self._fit(manifest.header)
                shards = resume.continue_finished(output, plan, manifest, self._retry)
                if not shards:
                    return manifest.header, False
            elif begun := resume.unfinished(output, plan, overwrite):
                self._fit(begun)
                shards = resume.continue_unfinished(output, plan, self._retry)
            else:
                self._fit(None)
                output.clear_work()
                resume.start(output, plan)
                shards = plan.shards
            self._write(shards)
            return finish(output, plan), True

    def _begin_update(self, old: Header) -> list[ShardPlan] | None:
        """The shards to write; None if the dataset is right as it is."""
        output, plan = self.output, self.plan
        now = output.header()
        if now is None or now.sha256 != old.sha256:
            raise BuildError(f"Another build has just changed {output.location}: run this again.")
        self._fit(None if plan.refits else old)
        if plan.only_retries:
            tried = {clip.key for clips in plan.sources for clip in clips}
            failed = {failure.clip for failure in old.failures if failure.planned_key in tried}
            if failed <= self._retry(list(plan.sources)):
                tidy(output, old)
                return None
        if resume.unfinished(output, plan, overwrite=True):
            return resume.continue_unfinished(output, plan, self._retry)
        output.clear_work()
        resume.start(output, plan)
        return [shard for shard in plan.shards if not shard.kept]

    def _fit(self, earlier: Header | None) -> None:
        """Fit the method if it asks for that, or take what an earlier try fitted."""
        selector, plan = self.setup.selector, self.plan
        if selector and selector.needs_fit:
            fit = earlier or fit_method(self.pool, self.setup, plan, self.options.progress)
            if not (earlier and plan.updates):  # which has inherited both
                plan.header.record_fit(fit)
                for clip in plan.clips if fit.named_parts else ():
                    clip.part = max(parts_by_name(clip, fit), default=0)
            self.setup = replace(self.setup, selector=replace(selector, fits=fit.fits))

    def _retry(self, sources: list[list[Clip]]) -> set[str]:
        with self.output.scratch() as scratch:
            self.pool.set_up(self.setup)
            outcomes = run_sources(self.pool, sources, scratch)
            return {failure.clip for _, outcome in outcomes for failure in outcome.failures}

    def _write(self, shards: list[ShardPlan]) -> None:
        options = self.options
        progress = Progress(self.output, len(self.plan), shards, options.progress)
        self.pool.set_up(self.setup)
        work = shards, self.output, self.plan.header.format, progress
        with progress.bar:
            if options.engine == "ray":
                from kfds.pipeline.engines.ray import write_shards_on_ray

                write_shards_on_ray(
                    PackedSetup.of(self.setup),
                    *work,
                    workers=options.workers,
                    timeout_seconds=options.timeout,
                )
            else:
                write_shards(self.pool, *work)
