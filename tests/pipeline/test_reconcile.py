"""The comparison of what is wanted with what is stored, and the hash that it goes by. No videos."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from kfds.clips.clip import Annotation, Clip, Footage, Span
from kfds.pipeline.core.pixel_hash import PixelHasher
from kfds.pipeline.core.plan import ShardPlan
from kfds.pipeline.core.reconcile import reconcile
from kfds.pipeline.core.stored import Holding, Stored
from kfds.pipeline.core.tasks import Copy, Decode, StoredSample
from kfds.selection.selector import make_selector
from kfds.store.header import Failure

PATH = "shards/train-00000.tar"


def hasher_for(method="uniform", budget=None, **settings):
    selector = make_selector(method, seed=settings.get("seed", 0), **(budget or {}))
    return PixelHasher(selector.settings(**settings), selector, {})


HASHER = hasher_for()


def task(name, **annotation):
    return Decode.of(Clip(name.ljust(20, "0"), Footage(name, name), Annotation(**annotation)))


def sample(task, hasher=HASHER, piece=None, shard=PATH):
    entry = task.entry.of_piece(hasher.cut, piece)
    return StoredSample(entry, "sha", str(hasher.of(task, "sha")), shard, "", b"")


def stored(*samples, failures=(), changed=()):
    hashes = {s.entry.source: "new" if s.entry.source in changed else "sha" for s in samples}
    return replace(Stored.by_key(list(samples), failures, ()), source_hashes=hashes)


def verdict(tasks, held, hasher=HASHER):
    shard = reconcile(ShardPlan("train-00000", ("train",), tasks), held, hasher)
    return "keep" if shard.kept else [type(task).__name__ for task in shard.tasks]


A, B = task("a"), task("b")


@pytest.mark.parametrize(
    ("wanted", "held", "expected"),
    [
        ([A, B], stored(), ["Decode", "Decode"]),
        ([A, B], stored(sample(A), sample(B)), "keep"),
        ([A, B], stored(sample(A)), ["Copy", "Decode"]),
        ([A], stored(sample(A), sample(B)), ["Copy"]),
        ([A, B], stored(sample(A), sample(B), changed=["b"]), ["Copy", "Decode"]),
        ([A, task("b", class_name="new")], stored(sample(A), sample(B)), ["Copy", "Copy"]),
        ([A], stored(sample(A, shard="shards/train-00001.tar")), ["Copy"]),
        ([A], stored(sample(A)).without_shards({PATH}), ["Decode"]),
        ([A], stored(sample(A, hasher_for(quality=50))), ["Decode"]),
        ([A], stored(sample(A, shard=None)), "keep"),
    ],
)
def test_keep_copy_or_decode(wanted, held, expected):
    assert verdict(wanted, held) == expected


def test_the_order_of_metadata_fields_is_no_change():
    old, new = task("a", metadata='{"x":1,"y":2}'), task("a", metadata='{"y":2,"x":1}')
    assert verdict([new], stored(sample(old))) == "keep"


def test_a_failure_stands_until_its_clip_is_marked_stale():
    failure = Failure("b", B.entry.key, "broken")
    held = stored(sample(A), failures=[failure])
    shard = reconcile(ShardPlan("train-00000", ("train",), [A, B]), held, HASHER)
    assert (shard.kept, shard.failures) == (True, [failure])
    mended = {**held.holdings, B.entry.key: Holding([], [failure], is_stale=True)}
    assert verdict([A, B], replace(held, holdings=mended)) == ["Copy", "Decode"]


def test_a_clip_to_decode_again_falls_back_on_its_stored_samples():
    old = sample(A)
    shard = reconcile(ShardPlan("s", ("train",), [A]), stored(old, changed=["a"]), HASHER)
    assert shard.tasks[0].fallback == (Copy(A.entry, old),)


def test_pieces_get_keys_from_their_renamed_parent():
    hasher = hasher_for(clip_seconds=2)
    held = Stored(
        {B.entry.key: Holding([sample(A, hasher, n) for n in (0, 3)], [])}, {}, {"b": "sha"}
    )
    shard = reconcile(ShardPlan("s", ("train",), [B]), held, hasher)
    assert [copy.entry for copy in shard.tasks] == [sample(B, hasher, n).entry for n in (0, 3)]


def test_a_merge_does_not_take_its_parts_shard_for_one_that_is_stored():
    wanted = [Copy(A.entry, sample(A))]
    assert verdict(wanted, stored(sample(A))) == "keep"
    assert verdict(wanted, stored(sample(A)).without_shards({PATH})) == ["Copy"]


@given(st.lists(st.sampled_from(["same", "relabelled", "changed", "added", "removed"]), min_size=1))
def test_only_new_and_changed_clips_are_decoded(fates):
    old = [sample(task(f"v{n}_")) for n, fate in enumerate(fates) if fate != "added"]
    wanted = {
        n: task(f"v{n}_", class_name="new" if fate == "relabelled" else "")
        for n, fate in enumerate(fates)
        if fate != "removed"
    }
    changed = [f"v{n}_" for n, fate in enumerate(fates) if fate == "changed"]
    expected = ["Decode" if fates[n] in ("changed", "added") else "Copy" for n in wanted]
    found = verdict(list(wanted.values()), stored(*old, changed=changed))
    assert found == ("keep" if set(fates) == {"same"} else expected)


OTHER_VALUES = {
    "method": "motion",
    "budget": {"frames": 3},
    "params": {"size": 8},
    "method_digest": "x",
    "clip_seconds": 2.0,
    "size": 32,
    "format": "jpeg",
    "quality": 5,
    "decoder": "decord",
    "keep_damaged": True,
    "scan_fps": 2.0,
    "source_fps": 12.0,
}


@pytest.mark.parametrize("name", OTHER_VALUES)
def test_a_setting_changes_the_hash_of_its_step_alone(name):
    selector = make_selector("uniform")
    other = PixelHasher(replace(selector.settings(), **{name: OTHER_VALUES[name]}), selector, {})
    before, after = HASHER.of(A, "sha")._asdict(), other.of(A, "sha")._asdict()
    step = {"budget": "chosen", "size": "stored", "format": "stored", "quality": "stored"}
    assert [part for part in before if before[part] != after[part]] == [step.get(name, "seen")]


def test_the_footage_and_its_handling_count_and_the_annotation_does_not():
    def hashed(clip):
        return HASHER.of(Decode.of(clip), "sha")

    assert hashed(A.clip.annotated(class_name="x", group="y", metadata='{"z":1}')) == hashed(A.clip)
    assert hashed(A.clip.with_footage(span=Span(1))) != hashed(A.clip)
    assert hashed(A.clip.handled(source_fps=3)) != hashed(A.clip)


@pytest.mark.parametrize(("method", "hashes"), [("uniform", 1), ("random", 3)])
def test_the_key_and_the_seed_count_only_for_a_method_that_draws(method, hashes):
    renamed = Decode(structs.replace(A.entry, key="other"), A.clip)
    cases = (hasher_for(method), A), (hasher_for(method), renamed), (hasher_for(method, seed=1), A)
    assert len({hasher.of(clip, "sha") for hasher, clip in cases}) == hashes


def test_the_hash_is_the_one_that_datasets_have_stored():
    assert str(HASHER.of(A, "sha")) == "fd6ead6902a8d95df21c714c-c782de1a41b404d8-c89a148b"
