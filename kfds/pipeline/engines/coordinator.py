"""Carrying out a plan: lock the folder, see what is left to do, do it, finish."""

from dataclasses import replace

from kfds.errors import BuildError
from kfds.options.building import BuildOptions
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.plan import Plan, ShardPlan, with_new_names
from kfds.pipeline.core.reconcile import reconcile
from kfds.pipeline.core.stored import Stored
from kfds.pipeline.engines.estimate import estimate
from kfds.pipeline.engines.failing import retried
from kfds.pipeline.engines.fitting import fit_method
from kfds.pipeline.engines.pool import Pool
from kfds.pipeline.engines.progress import Progress
from kfds.pipeline.engines.write_shards import write_shards
from kfds.pipeline.messages import PackedSetup, WorkerSetup
from kfds.pipeline.output import resume
from kfds.pipeline.output.damage import damaged_sources_of_copies
from kfds.pipeline.output.finish import finish, refuse_names_in_edits, tidy
from kfds.pipeline.output.folder import Output
from kfds.pipeline.output.lock import lock_output
from kfds.pipeline.output.sameness import refusal
from kfds.selection.selector import Selector
from kfds.store.header import MANIFEST, Header


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        selector: Selector | None,
        output: Output,
        pool: Pool,
        options: BuildOptions,
    ) -> None:
        self.plan, self.selector, self.output = plan, selector, output
        self.pool, self.options = pool, options
        self._set_up()  # a method that cannot be sent to workers fails before anything is written

    def estimate(self) -> list[tuple[str, str]]:
        self._fit(None)
        return estimate(self.pool, self.plan, self.options.progress)

    def preview(self) -> Plan:
        """What an update would do, were its failed clips to fail again."""
        assert self.plan.predecessor
        return self._reconciled(self.plan.predecessor.stored)

    def build(self) -> tuple[Plan, Header]:
        """The plan as it was carried out, and the dataset's header."""
        output, plan, predecessor = self.output, self.plan, self.plan.predecessor
        with lock_output(output):
            self._check_folder()
            begun = resume.unfinished(output, plan, self.options.overwrite or bool(predecessor))
            self._fit(begun)
            if predecessor:
                plan = self._reconciled(self._retried(plan.shards, predecessor.stored))
                if plan.changes_nothing:
                    tidy(output, predecessor.header, is_work_for_it=begun is not None)
                    return plan, predecessor.header
                if not plan.is_update and predecessor.header.versions != plan.header.versions:
                    raise refusal(
                        output, "a dataset by other versions, which these must not add to"
                    )
            if begun:
                shards = self._not_yet_written(plan)
            else:
                shards = plan.to_write
                resume.start(output, plan)
            self._write(plan, shards)
            return plan, finish(output, plan, self.plan.timelines)

    def _check_folder(self) -> None:
        output, predecessor = self.output, self.plan.predecessor
        if predecessor:
            found = output.header()
            is_as_planned = found is not None and found.sha256 == predecessor.header.sha256
        else:
            is_as_planned = self.options.overwrite or output.size(MANIFEST) is None
        if not is_as_planned:
            raise BuildError(f"Another build has just changed {output.location}: run this again.")
        if self.plan.header.settings.anonymize:
            refuse_names_in_edits(output)

    def _set_up(self) -> None:
        """With what the plan's header has of a fit."""
        header, options = self.plan.header, self.options
        selector = self.selector and replace(self.selector, fits=header.fits)
        self.hasher = PixelHasher(header.settings, selector, header.named_parts)
        self.setup = WorkerSetup(
            header.settings,
            selector,
            options.max_pixels,
            options.device,
            may_cache=not options.dry_run,
            named_parts=header.named_parts,
        )
        self.pool.set_up(self.setup)

    def _fit(self, begun: Header | None) -> None:
        """Fit the method if it asks for that, or take what an earlier try fitted."""
        if self.selector and self.selector.needs_fit and not self.plan.is_fitted:
            fit = begun or fit_method(self.pool, self.selector, self.plan, self.options)
            self.plan.header.record_fit(fit)
            self._set_up()

    def _retried(self, shards: list[ShardPlan], stored: Stored) -> Stored:
        return retried(self.pool, self.output, shards, stored, self.hasher.cut)

    def _reconciled(self, stored: Stored) -> Plan:
        plan, predecessor = self.plan, self.plan.predecessor
        assert predecessor
        shards = [reconcile(shard, stored, self.hasher) for shard in plan.shards]
        if damaged := damaged_sources_of_copies(self.output.location, predecessor.header, shards):
            stored = stored.without_shards(damaged)
            shards = [reconcile(shard, stored, self.hasher) for shard in plan.shards]
        if plan.is_update:
            shards = with_new_names(shards, predecessor.header.shards)
        return replace(plan, shards=shards)

    def _not_yet_written(self, plan: Plan) -> list[ShardPlan]:
        """A shard of an earlier try is kept whole, or written anew. Nothing is copied from it."""
        written, stored = resume.written_so_far(self.output, plan.to_write)
        stored = self._retried(written, stored)
        done = {shard.name for shard in written if reconcile(shard, stored, self.hasher).kept}
        resume.forget_all_but(self.output, done)
        return [shard for shard in plan.to_write if shard.name not in done]

    def _write(self, plan: Plan, shards: list[ShardPlan]) -> None:
        options, total = self.options, sum(len(shard.tasks) for shard in plan.shards)
        progress = Progress(self.output, total, shards, options.progress)
        work = shards, self.output, plan.header.format, progress
        with progress.bar:
            if options.engine == "ray":
                from kfds.pipeline.engines.ray import write_shards_on_ray

                setup = PackedSetup.of(self.setup)
                write_shards_on_ray(
                    setup, *work, workers=options.workers, timeout_seconds=options.timeout
                )
            else:
                write_shards(self.pool, *work)
