"""How a dataset stands to its sources, and the plan that brings it in line."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from kfds.clips.keys import key_under
from kfds.clips.listing import Listing
from kfds.errors import InputError
from kfds.pipeline.core.clip_inputs import inputs_of
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.plan import (
    Plan,
    Predecessor,
    ShardPlan,
    assign_shards,
    decode_tasks,
    described_by,
    digest,
)
from kfds.pipeline.core.reconcile import copies_of
from kfds.pipeline.core.stored import Holding, Stored
from kfds.pipeline.core.tasks import Decode, Task
from kfds.pipeline.output.damage import missing_or_cut
from kfds.pipeline.output.sameness import changed_settings
from kfds.pipeline.planning import inheriting
from kfds.pipeline.planning.changes import KINDS, Changes, differences
from kfds.pipeline.planning.departed import remembering
from kfds.pipeline.planning.matching import Match, Matching
from kfds.selection.selector import Selector
from kfds.splits.look_alikes import Looker
from kfds.store.header import Departed, Failure, Header
from kfds.store.manifest import Manifest


class Update:
    def __init__(
        self,
        manifest: Manifest,
        listing: Listing,
        header: Header,
        selector: Selector,
        looker: Looker | None,
    ) -> None:
        """`listing` is not split yet, and is changed. `header` is that of a new build."""
        self.manifest, self.old = manifest, manifest.header
        self.listing, self.header, self.selector = listing, header, selector
        self.old_hasher = PixelHasher(header.settings, replace(selector, fits=self.old.fits), {})
        self.matching = Matching(manifest, listing.clips, listing.alias)
        self.failures = self._failures_by_todays_key()
        inheriting.inherit(listing, self.matching, self.failures, self.old, header.settings, looker)
        self.tasks = decode_tasks(listing)

    def _failures_by_todays_key(self) -> dict[str, list[Failure]]:
        if not self.old.failures:
            return {}
        by_old_key = defaultdict(list)
        for failure in self.old.failures:
            by_old_key[failure.planned_key].append(failure)
        found = {}
        for clip in self.listing.clips:
            old_keys = [clip.key, key_under(clip.footage.name, clip.footage)]  # its alias aside
            if match := self.matching.found.get(clip.key):
                old_keys.append(match.old.clip_key)
            if failures := next(filter(None, map(by_old_key.get, old_keys)), None):
                found[clip.key] = failures
        return found

    @cached_property
    def changes(self) -> Changes:
        changes, found, real_names = defaultdict(list), self.matching.found, self.listing.real_names
        for task in self.tasks:
            key, name = task.entry.key, real_names.get(task.entry.source, task.entry.source)
            if match := found.get(key):
                copies = copies_of(Holding(match.samples, []), task, self.old_hasher.cut)
                for kind, how in differences([copy.entry for copy in copies], match, real_names):
                    changes[kind].append(f"{name} ({how})" if how else name)
                if not match.same_bytes or self._has_other_pixels(task, match):
                    changes["changed"].append(name)
                elif any(failure.sample_kept for failure in self.failures.get(key, [])):
                    changes["restored"].append(name)
            elif key not in self.failures:
                changes["added"].append(name)
        keys = {task.entry.key for task in self.tasks}
        gone = [sample.entry.source for sample in self.matching.unclaimed]
        gone += [match.old.source for key, match in found.items() if key not in keys]
        failed = {failure.source for failure in self._failures_gone()}
        gone += sorted(failed - self.matching.old_hashes.keys())
        changes["removed"] = list(dict.fromkeys(gone)) if self.old.settings.cuts_clips else gone
        changes["new classes"] = self.listing.class_names[len(self.old.class_names) :]
        changes["other settings"] = changed_settings(self.old, self.header)
        return {kind: changes[kind] for kind in KINDS if changes[kind]}

    def check_related(self, partial: bool) -> None:
        if not self.matching.found:
            raise InputError(
                f"None of these clips is in {self.manifest.folder}, so an update would leave "
                "nothing of it: check --root, or pass --overwrite."
            )
        present, total = {task.entry.source for task in self.tasks}, len(self.matching.samples)
        gone = sum(sample.entry.source not in present for sample in self.matching.unclaimed)
        same_classes = self.header.settings.classes == self.old.settings.classes
        if 2 * gone > total and same_classes and not partial:
            raise InputError(
                f"An update would remove {gone:,} of the {total:,} clips in "
                f"{self.manifest.folder}. --root and any table must hold the old videos as well as "
                "the new. To remove them all the same, pass --partial."
            )

    def completing(self, first_plan: Plan) -> Plan:
        """The dataset's first plan again, so that a repair gives the bytes of a clean build."""
        first_plan.header.record_fit(self.old)
        predecessor = Predecessor(self.old, self._stored(retry_pieces=True))
        return replace(first_plan, predecessor=predecessor, is_fitted=True)

    def plan(self) -> Plan:
        old, settings, listing = self.old, self.header.settings, self.listing
        if not self.manifest.is_intact():
            raise InputError(f"{self.manifest.location} is damaged: pass --overwrite.")
        shards = self._shards()
        whole = old.sha256 + digest(shards, listing.class_names)
        header = described_by(self.header, listing, hashlib.sha256(whole.encode()).hexdigest())
        header.revision = old.revision + 1
        if settings.makes_split:
            header.departed = remembering(
                old.departed, self.matching, listing, self._failures_gone()
            )
        new_parts, why_refit = inheriting.keep_parts(listing, self.matching, old)
        if why_refit:
            listing.owners_notes.append(
                f"{settings.method} is fitted anew, and so chooses anew for every clip: {why_refit}"
            )
        else:
            header.record_fit(old)
        if settings.anonymize and not old.settings.anonymize:  # guesses could be tested on these
            header.named_parts, header.departed = {}, Departed(header.departed.files)
        header.named_parts = header.named_parts | new_parts
        # A changed clip that still fails keeps its sample, which leaves the dataset as it is.
        is_outdated = bool(self.changes.keys() - {"changed"})
        predecessor = Predecessor(old, self._stored(retry_pieces=False), is_outdated)
        return Plan(header, shards, predecessor, is_fitted=not why_refit)

    def _shards(self) -> list[ShardPlan]:
        """A clip stays in its shard and its place there, unless its split has changed."""
        places = {sample.entry.key: place for place, sample in enumerate(self.matching.samples)}
        staying: dict[str | None, dict[int, Task]] = defaultdict(dict)
        others = []
        for task in self.tasks:
            match = self.matching.found.get(task.entry.key)
            home = next((s for s in match.samples if s.shard), None) if match else None
            if home and home.entry.splits == task.entry.splits:
                staying[home.shard][places[home.entry.key]] = task
            else:
                others.append(task)
        shards = [
            ShardPlan(shard.name, shard.splits, [tasks[place] for place in sorted(tasks)])
            for shard in self.old.shards
            if (tasks := staying[shard.path])
        ]
        settings = self.header.settings
        new = assign_shards(others, settings.shard_size, settings.seed)
        return shards + [replace(shard, name="") for shard in new]

    def _stored(self, retry_pieces: bool) -> Stored:
        holdings = {
            task.entry.key: self._holding(task, retry_pieces)
            for task in self.tasks
            if task.entry.key in self.matching.found or task.entry.key in self.failures
        }
        lengths = Counter(sample.shard for sample in self.matching.samples)
        stored = Stored(holdings, lengths, self.matching.hashes, self.matching.stamps)
        return stored.without_shards(missing_or_cut(self.manifest.folder, self.old))

    def _holding(self, task: Decode, retry_pieces: bool) -> Holding:
        match, failures = (
            self.matching.found.get(task.entry.key),
            self.failures.get(task.entry.key, []),
        )
        if match is None:
            return Holding([], failures, may_mend=True)
        if self._would_leak(task, match):
            return Holding([], [], is_stale=True)
        samples = match.samples
        if not samples[0].pixel_hash:  # its manifest is from before that column
            pixel_hash = self._hash_as_stored(task, match)
            samples = [structs.replace(sample, pixel_hash=pixel_hash) for sample in samples]
        holding = Holding(samples, failures)
        if holding.failed_whole and not match.same_bytes:
            return holding._replace(may_mend=True)
        if holding.failed_whole:  # it is sound again, but which pieces had failed is not on record
            return Holding(samples, [], is_stale=match.old.piece is not None)
        if failures and match.old.clip_key != task.entry.key:  # they are under the old name
            return holding._replace(is_stale=True)
        return holding._replace(may_mend=retry_pieces and bool(failures))

    def _would_leak(self, task: Decode, match: Match) -> bool:
        """Whether frames that a label helped to choose might stay, as a fallback, and be scored."""
        if not self.selector.learns_labels or task.entry.splits in (match.old.splits, ("train",)):
            return False
        return not match.same_bytes or self._has_other_pixels(task, match)

    def _has_other_pixels(self, task: Decode, match: Match) -> bool:
        stored = match.samples[0].pixel_hash
        return bool(stored) and stored != self._hash_as_stored(task, match)

    def _hash_as_stored(self, task: Decode, match: Match) -> str:
        """That of today's clip, with the key, file and fit that its samples were made with."""
        entry = structs.replace(task.entry, key=match.old.clip_key)
        inputs = inputs_of(entry, self.selector.method, {})
        inputs = structs.replace(inputs, part=self.old.part_of(match.old_sha256))
        return str(self.old_hasher.of(Decode(entry, task.clip), match.old_sha256, inputs))

    def _failures_gone(self) -> list[Failure]:
        keys = (task.entry.key for task in self.tasks if task.entry.key in self.failures)
        listed = {self.failures[key][0].planned_key for key in keys}
        return [failure for failure in self.old.failures if failure.planned_key not in listed]
