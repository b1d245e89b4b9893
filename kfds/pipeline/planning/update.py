"""A plan that brings a dataset in line with its sources, and keeps all of it that it can."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count

from kfds.clips.clip import Clip, Listing
from kfds.clips.keys import make_key
from kfds.errors import InputError
from kfds.pipeline.output.resume import changed_settings
from kfds.pipeline.parts import named_parts
from kfds.pipeline.plan import (
    Plan,
    ShardPlan,
    assign_shards,
    by_source,
    described_by,
    digest,
    stored_clip,
)
from kfds.pipeline.planning import inheriting
from kfds.pipeline.planning.changes import KINDS, Changes, differences, same_metadata
from kfds.pipeline.planning.departed import remembering
from kfds.pipeline.planning.matching import Matching
from kfds.splits import groups
from kfds.splits.splitting import Looker, crossing_groups, keep_one_fold, lopsided_classes
from kfds.store.header import Departed, Failure, Header, Shard
from kfds.store.manifest import Manifest
from kfds.store.row import Row
from kfds.store.verify import is_whole


class Update:
    def __init__(
        self,
        manifest: Manifest,
        listing: Listing,
        header: Header,
        seeded: bool,
        looker: Looker | None,
    ) -> None:
        """`listing` is not split yet, and is changed. `seeded`: a clip's key decides its frames."""
        self.manifest, self.listing, self.header, self.seeded = manifest, listing, header, seeded
        old, settings = manifest.header, header.settings
        self.matching = matching = Matching(manifest, listing.clips, listing.alias)
        failures = {failure.planned_key: failure for failure in old.failures}
        self.failed = {  # by today's key, which --anonymize may just have changed
            clip.key: failure
            for clip in (listing.clips if failures else ())
            if (failure := failures.get(clip.key) or failures.get(make_key(clip.name, clip.span)))
        }
        known = matching.found.keys() | self.failed.keys()
        inheriting.keep_numbers(listing, old)
        if settings.makes_split:
            groups.join_copies(listing.clips)
        inheriting.keep_sample(listing, known, settings)
        keep_one_fold(listing, settings.fold)
        if settings.makes_split:
            new = {clip.key for clip in listing.clips} - matching.found.keys()
            looker = None if settings.ignore_looks else looker
            inheriting.keep_groups(listing, matching, old, new, looker)
            placed = {key: own.splits for key, own in self.failed.items() if own.splits}
            inheriting.keep_splits(listing, matching, placed, old.departed, settings)
        advice = "; old clips keep their splits, and --overwrite splits anew" * settings.makes_split
        listing.notes += [note + advice for note in crossing_groups(listing)]
        listing.notes += lopsided_classes(listing, settings)

    @cached_property
    def changes(self) -> Changes:
        old, changes = self.manifest.header, defaultdict(list)
        found, keys = self.matching.found, {clip.key for clip in self.listing.clips}
        for clip in self.listing.clips:
            name = self.listing.real_names.get(clip.source, clip.source)
            if clip.key in found:
                for kind, how in differences(clip, found[clip.key], self.listing.real_names):
                    changes[kind].append(f"{name} ({how})" if how else name)
                if self._is_restored(clip):
                    changes["restored"].append(name)
            elif clip.key not in self.failed:
                changes["added"].append(name)
        gone = [row.source for row in self.matching.unclaimed.values()]
        gone += [match.first.source for key, match in found.items() if key not in keys]
        failed = {failure.source for failure in self._failures_gone()}
        gone += sorted(failed - self.matching.old_hashes.keys())
        changes["removed"] = list(dict.fromkeys(gone)) if old.settings.clip_seconds else gone
        changes["new classes"] = self.listing.class_names[len(old.class_names) :]
        changes["other settings"] = changed_settings(old, self.header)
        return {kind: changes[kind] for kind in KINDS if changes[kind]}

    def _failures_gone(self) -> list[Failure]:
        clips = (clip for clip in self.listing.clips if clip.key in self.failed)
        listed = {self.failed[clip.key].planned_key for clip in clips}
        return [f for f in self.manifest.header.failures if f.planned_key not in listed]

    def _is_restored(self, clip: Clip) -> bool:
        """Whether its source had broken, and is again the one that its sample was made from."""
        failure = self.failed.get(clip.key)
        return bool(failure and failure.sample_kept and self.matching.found[clip.key].same_bytes)

    def check_related(self, partial: bool) -> None:
        if not self.matching.found:
            raise InputError(
                f"None of these clips is in {self.manifest.folder}, so an update would leave "
                "nothing of it: check --root, or pass --overwrite."
            )
        present, total = {clip.source for clip in self.listing.clips}, len(self.manifest)
        gone = sum(row.source not in present for row in self.matching.unclaimed.values())
        same_classes = self.header.settings.classes == self.manifest.header.settings.classes
        if 2 * gone > total and same_classes and not partial:
            raise InputError(
                f"An update would remove {gone:,} of the {total:,} clips in "
                f"{self.manifest.folder}. --root and any table must hold the old videos as well as "
                "the new. To remove them all the same, pass --partial."
            )

    def plan(self) -> Plan:
        old, settings = self.manifest.header, self.header.settings
        if not self.manifest.is_intact():
            raise InputError(f"{self.manifest.location} is damaged: pass --overwrite.")
        outdated = inheriting.keep_parts(self.listing, self.matching, old) if old.parts else None
        reused = {} if outdated else self._reusable()
        touched = {row.shard for row in self.matching.rows if self._differs(row.number, reused)}
        lost = self._lost_shards(touched)
        reused = {n: own for n, own in reused.items() if not self._needs_any(own[1], lost)}
        touched |= {row.shard for row in self.matching.rows if row.number not in reused}
        done = {clip.key for _, clip in reused.values()}
        loose = [clip for clip in self.listing.clips if clip.key not in done]
        replaced = self._rows_of(clip for clip in loose if clip.key in self.matching.found)
        staying: dict[str | None, list[Clip]] = defaultdict(list)
        for number, row in enumerate(self.manifest):
            if number in replaced and row.shard not in lost:
                key, clip = replaced[number]
                clip.fallback += (stored_clip(_renewed(row, key, clip), self.manifest.folder),)
            if number in reused:
                key, clip = reused[number]
                stays = row.shard and row.splits == clip.splits
                own = stored_clip(_renewed(row, key, clip), self.manifest.folder)
                (staying[row.shard] if stays else loose).append(own)
        shards = [
            ShardPlan(own.name, by_source(staying[own.path]), None if own.path in touched else own)
            for own in old.shards
            if staying[own.path]
        ]
        shards += assign_shards(loose, settings.shard_size, settings.seed)
        _name_anew(shards, old.shards)
        whole = old.sha256 + digest(shards, self.listing.class_names)
        header = described_by(self.header, self.listing, hashlib.sha256(whole.encode()).hexdigest())
        header.revision = old.revision + 1
        header.failures = [failure for failure in old.failures if failure.piece_of in done]
        if settings.makes_split:
            gone = self._failures_gone()
            header.departed = remembering(old.departed, self.matching, self.listing.clips, gone)
        if not outdated:
            header.record_fit(old)
        if settings.anonymize and not old.settings.anonymize:  # guesses could be tested on these
            header.named_parts, header.departed = {}, Departed(header.departed.files)
        if outdated:
            self.listing.owners_notes.append(
                f"{settings.method} is fitted anew, and so chooses anew for every clip: {outdated}"
            )
        else:
            header.named_parts |= named_parts(self.listing.clips)
        stamps = {clip.source: self.matching.stamps[clip.source] for _, clip in reused.values()}
        only_retries = self.changes.keys() <= {"changed"} and not (lost or outdated)
        return Plan(
            header, shards, stamps, old, only_retries and self._had_failed(loose), bool(outdated)
        )

    def _had_failed(self, clips: list[Clip]) -> bool:
        """Whether each of these is copied, or gave no sample the last time either."""
        failures = ((clip, self.failed.get(clip.key)) for clip in clips if not clip.stored_in)
        return all(
            failure and (failure.sample_kept or clip.key not in self.matching.found)
            for clip, failure in failures
        )

    def _rows_of(self, clips: Iterable[Clip]) -> dict[int, tuple[str, Clip]]:
        """By row: its key now, and its clip."""
        found = self.matching.found
        return {row.number: (key, c) for c in clips for key, row in found[c.key].rows.items()}

    def _reusable(self) -> dict[int, tuple[str, Clip]]:
        reusable, has_pieces = [], bool(self.header.settings.clip_seconds)
        # The keys of failed pieces cannot be carried over to another name.
        partly_failed = {own.source for own in self.manifest.header.failures if own.piece_of}
        for clip in self.listing.clips:
            match = self.matching.found.get(clip.key)
            if match and match.same_bytes:
                rekeyed = match.first.key not in match.rows
                if rekeyed and (self.seeded or match.first.source in partly_failed):
                    continue
                if not (has_pieces and self._is_restored(clip)):  # its failed pieces are forgotten
                    reusable.append(clip)
        return self._rows_of(reusable)

    def _differs(self, number: int, reused: dict[int, tuple[str, Clip]]) -> bool:
        if number not in reused:
            return True
        row, (key, clip) = self.matching.rows[number], reused[number]
        was = row.key, row.source, row.class_name, row.group, row.splits
        now = key, clip.source, clip.class_name, clip.group, clip.splits
        return was != now or not same_metadata(row.metadata, clip.metadata)

    def _lost_shards(self, touched: set[str | None]) -> set[str]:
        """Missing or cut; or damaged, of those to be copied, since a copy gets a new hash."""

        def is_lost(shard: Shard) -> bool:
            return not is_whole(self.manifest.folder, shard, hashed=shard.path in touched)

        shards = self.manifest.header.shards
        with ThreadPoolExecutor() as threads:
            return {
                s.path for s, lost in zip(shards, threads.map(is_lost, shards), strict=True) if lost
            }

    def _needs_any(self, clip: Clip, shards: set[str]) -> bool:
        rows = self.matching.found[clip.key].rows.values()
        return bool(shards) and any(row.shard in shards for row in rows)


def _renewed(row: Row, key: str, clip: Clip) -> Row:
    row.key, row.source, row.group, row.splits = key, clip.source, clip.group, clip.splits
    row.label, row.class_name, row.metadata = clip.label, clip.class_name, clip.metadata
    return row


def _name_anew(shards: list[ShardPlan], old: list[Shard]) -> None:
    """No shard that is written takes an old one's name, so the old dataset stays whole."""
    prefixes = {shard.splits: shard.name.rpartition("-")[0] for shard in old}
    following: dict[str, int] = defaultdict(int)
    for prefix, _, number in (shard.name.rpartition("-") for shard in old):
        following[prefix] = max(following[prefix], int(number) + 1 if number.isdecimal() else 0)
    for shard in (shard for shard in shards if not shard.kept):
        if shard.splits not in prefixes:
            free = (f"set{n:02}" for n in count() if f"set{n:02}" not in prefixes.values())
            prefixes[shard.splits] = shard.splits[0] if len(shard.splits) == 1 else next(free)
        prefix = prefixes[shard.splits]
        shard.name = f"{prefix}-{following[prefix]:05}"
        following[prefix] += 1
