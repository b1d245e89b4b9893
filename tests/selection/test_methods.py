"""The contract that every method keeps, and each method against its plain version."""

import tracemalloc
from fractions import Fraction
from itertools import combinations

import cv2
import numpy as np
import plain
import pytest
from helpers.videos import busy, decode_with_opencv, texture, write_video
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import find_peaks

import kfds
from kfds.selection.action_template import Tracker
from kfds.selection.budget import Budget
from kfds.selection.method import ClipFrames, filled
from kfds.selection.optical_flow import pauses
from kfds.selection.registry import METHODS, method_class
from kfds.selection.selector import make_selector

RNG = np.random.default_rng(0)
STILL = np.repeat(busy(1), 30, axis=0)
CLIPS = {
    "one frame": busy(1),
    "two frames": busy(2),
    "shorter than K": busy(5),
    "still": STILL,
    "black": STILL * 0,
    "noisy and still": np.clip(STILL + RNG.normal(0, 3, STILL.shape), 0, 255).astype(np.uint8),
    "repeated frames": np.repeat(busy(15), 3, axis=0),
    "fading in": (busy(40) * np.minimum(np.arange(40) / 20, 1)[:, None, None, None]).astype(
        np.uint8
    ),
    "busy": busy(90),
    "tiny": busy(12, 2, 3),
    "a strip": busy(12, 6, 400),
}


def grey(count, seed=0):
    return np.ascontiguousarray(busy(count, 64, 64, seed)[..., 1])


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("method", [name for name in METHODS if name != "confident"])
def test_contract(method, clip, colour_model):
    params = {"text": "red", "model": colour_model, "size": 32} if method == "query" else {}
    frames = CLIPS[clip]
    total, times = len(frames), np.arange(len(frames)) / 25
    cases = [({"min_frames": k, "max_frames": k}, min(k, total)) for k in (1, 8)]
    if "ratio" in method_class(method).budgets:
        cases += [({"frames": 16}, min(16, total)), ({"ratio": 0.5}, (total + 1) // 2)]
        cases += [({"ratio": 1}, total)]
    for budget, count in cases:
        first, second = (
            kfds.select_frames(frames, method=method, params=params, timestamps=times, **budget)
            for _ in range(2)
        )
        picks = first.frame_indices.tolist()
        assert len(picks) == count
        assert picks == sorted(set(picks) & set(range(total))) == second.frame_indices.tolist()
        if first.scores is not None:
            assert len(first.scores) == total
        np.testing.assert_array_equal(first.frames, frames[picks])


def test_ratios_round_half_up_in_fractions():
    for total in range(1, 200):
        for percent in (1, 10, 35, 50, 58, 100):
            expected = max(1, (2 * percent * total + 100) // 200)
            assert Budget("ratio", percent / 100).count(total) == expected
    assert Budget("ratio", 0.35).count(90) == 32
    assert (
        Budget("ratio", np.float32(0.5)).count(9) == Budget("ratio", Fraction(1, 2)).count(9) == 5
    )


def test_filling_splits_the_longest_gap():
    assert filled([0], 4, 16).indices == [0, 4, 8, 12]
    assert filled([9, 10], 3, 12).indices == [4, 9, 10]


@pytest.mark.parametrize("name", plain.DISTANCES)
def test_distances_equal_the_formulas(name):
    frames = [*grey(12), *RNG.integers(0, 256, (4, 64, 64), np.uint8)]
    frames += [np.zeros((64, 64), np.uint8), np.full((64, 64), 255, np.uint8)]
    frames += [np.eye(64, dtype=np.uint8) * 200]  # equal eigenvalues
    trap = np.zeros((64, 64), np.uint8)  # the strongest row is no part of the top eigenvector
    trap[0, 0], trap[1:, 1:] = 250, 4
    frames = np.stack([*frames, trap])
    for frame in frames:
        expected = [plain.distance(name, other, frame) for other in frames]
        assert method_class(name)().distance(frames, frame) == pytest.approx(expected, rel=1e-5)


@given(arrays(np.uint8, (3, 6, 6)), st.sampled_from(list(plain.DISTANCES)))
def test_metric_properties(frames, name):
    method = method_class(name)()
    d = np.array([method.distance(frames, frame) for frame in frames])
    assert d[0, 1] == pytest.approx(plain.distance(name, frames[0], frames[1]), rel=1e-5)
    assert d.min() >= 0
    assert np.allclose(d, d.T)
    assert (d[0, 1] == 0) == np.array_equal(frames[0], frames[1])
    root = np.sqrt(d) if name.startswith("eigen") else d
    assert root[0, 2] <= (root[0, 1] + root[1, 2]) * (1 + 1e-5)


@pytest.mark.parametrize("name", ["eigen_max", "eigen_sum"])
def test_the_squares_break_the_triangle_inequality(name):
    a, b, c = (np.full((1, 4, 4), level, np.uint8) for level in (0, 1, 2))
    distance = method_class(name)().distance
    assert distance(a, c) == pytest.approx(2 * (distance(a, b) + distance(b, c)))


@pytest.mark.parametrize("name", plain.DISTANCES)
@pytest.mark.parametrize("seed", range(3))
def test_selection_is_the_papers_rule(name, seed):
    frames = grey(70, seed)
    for count in (4, 16, 35):
        found = kfds.select_frames(frames, method=name, frames=count)
        by_rule = plain.threshold_rule(name, frames, found.threshold)
        assert set(found.frame_indices) <= set(by_rule)
        assert found.note == (f"trimmed {len(by_rule) - count}" if len(by_rule) > count else "")
        again = kfds.select_frames(frames, method=name, threshold=found.threshold)
        assert again.frame_indices.tolist() == by_rule


def test_a_distance_equal_to_the_threshold_does_not_exceed_it():
    frames = np.stack([np.full((64, 64), level, np.uint8) for level in (0, 1, 2, 3, 4)])
    assert kfds.select_frames(frames, threshold=8).frame_indices.tolist() == [0, 2, 4]


def test_trimming_drops_the_nearest_frame_first():
    frames = np.stack([np.full((64, 64), level, np.uint8) for level in (0, 50, 0, 50, 0, 50)])
    found = kfds.select_frames(frames, frames=4)
    # All tie, so frame 1 goes; frame 2 then equals its predecessor.
    assert (found.frame_indices.tolist(), found.note) == ([0, 3, 4, 5], "trimmed 2")


def test_eigen_sum_picks_what_euclidean_picks():
    for count in (4, 16, 40):
        a, b = (
            kfds.select_frames(grey(90), method=m, frames=count) for m in ("eigen_sum", "euclidean")
        )
        assert a.frame_indices.tolist() == b.frame_indices.tolist()


def moving_object(count=40):
    """A textured square that turns a little as it crosses a plain, noisy floor."""
    square, frames, lefts = texture(60, 40, seed=3, cells=12), [], []
    for number in range(count):
        frame = RNG.integers(95, 105, (120, 160, 3), np.uint8)
        turn = cv2.getRotationMatrix2D((20, 30), 6 * np.sin(number * 0.9), 1)
        lefts.append(28 + 3 * number // 2)
        frame[30:90, lefts[-1] : lefts[-1] + 40] = cv2.warpAffine(
            square, turn, (40, 60), borderValue=(100,) * 3
        )
        frames.append(frame)
    return np.stack(frames), np.array(lefts)


def test_action_template_picks_what_the_plain_version_picks():
    frames, _ = moving_object()
    found = kfds.select_frames(frames, method="action_template", frames=6)
    assert found.scores == pytest.approx(plain.action_similarities(frames), abs=1e-4, nan_ok=True)
    assert found.frame_indices.tolist() == plain.action_template(frames, 6)


def test_action_template_agrees_on_real_clips(real):
    for path in sorted(real.glob("ucf101/UCF-101/*/*_g01_*"))[:3]:
        frames = np.ascontiguousarray(decode_with_opencv(path)[:60])
        found = kfds.select_frames(frames, method="action_template", frames=8)
        expected = plain.action_template(frames, 8)
        assert expected
        assert set(expected) <= set(found.frame_indices)


def test_action_template_follows_a_moving_object():
    frames, lefts = moving_object()
    tracker = Tracker()
    found = np.array([tracker(frame) for frame in frames])[1:, 2]
    assert np.ptp(found - lefts[1:]) <= 3
    assert np.ptp(found) > 30


@pytest.mark.parametrize("repeats", [False, True])
def test_optical_flow_finds_a_pendulums_pauses(repeats, tmp_path):
    bob, frames, shown = texture(40, 40, cells=10), [], []
    for moment in range(100):
        frame = texture(120, 160, seed=1, cells=20) // 2
        shift = np.float32([[1, 0, 60 + 45 * np.sin(2 * np.pi * moment / 40)], [0, 1, 40]])
        cv2.warpAffine(bob, shift, (160, 120), frame, borderMode=cv2.BORDER_TRANSPARENT)
        for _ in range(2 if repeats and moment % 7 == 0 else 1):
            frames.append(frame)
            shown.append(moment)
    found = kfds.select(write_video(tmp_path / "p.avi", frames), method="optical_flow", frames=5)
    assert [shown[index] for index in found.frame_indices] == pytest.approx(
        [10, 30, 50, 70, 90], abs=2
    )


def test_fps_goes_by_timestamps():
    times = [5, 5.4, 5.99, 6.0, 6.1, 9.5, 9.9, 10.2]
    found = kfds.select_frames(busy(8), method="fps", timestamps=times)
    assert found.frame_indices.tolist() == [0, 3, 5, 7]


def test_uniform_takes_centres_and_random_takes_its_seed():
    frames = busy(40)
    assert kfds.select_frames(frames, method="uniform", frames=4).frame_indices.tolist() == [
        5,
        15,
        25,
        35,
    ]
    a, b = (kfds.select_frames(frames, method="random", seed=seed) for seed in (0, 1))
    assert a.frame_indices.tolist() != b.frame_indices.tolist()
    selector = make_selector("random")
    assert selector.seed_for("one-key") != selector.seed_for("another-key")


def test_motion_spends_its_frames_where_things_move():
    frames = np.concatenate([np.repeat(busy(1), 60, axis=0), busy(20)])
    assert kfds.select_frames(frames, method="motion", frames=8).frame_indices.min() >= 60


def test_medoids_cover_every_scene_and_come_near_the_optimum():
    scenes = np.repeat([texture(48, 64, seed) for seed in range(4)], [40, 3, 3, 20], axis=0)
    picks = kfds.select_frames(scenes, method="medoids", frames=4).frame_indices
    assert np.searchsorted([40, 43, 46], picks, side="right").tolist() == [0, 1, 2, 3]
    from kfds.selection.medoids import medoids

    points = RNG.normal(size=(16, 3))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    best = min(distances[list(three)].min(axis=0).sum() for three in combinations(range(16), 3))
    assert distances[medoids(distances, 3)].min(axis=0).sum() <= 1.05 * best


@pytest.mark.parametrize("count", [16, 1000])
def test_medoids_need_no_square_matrix_for_an_hour(count):
    method = method_class("medoids")()
    # Overlapping windows on a little noise, since an hour of thumbnails would be on disk.
    pixels = RNG.integers(0, 255, 108_000 + 64 * 64 * 3, np.uint8)
    rows = np.lib.stride_tricks.sliding_window_view(pixels, 64 * 64 * 3)[:108_000].reshape(
        -1, 64, 64, 3
    )
    tracemalloc.start()
    picks = method.choose(ClipFrames(rows, np.arange(len(rows))), count).indices
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(picks)) == count
    assert peak < 100e6


def test_bounds_hold_a_threshold_budget():
    assert len(kfds.select_frames(STILL, threshold=1, min_frames=4).frames) == 4
    assert len(kfds.select_frames(busy(30), threshold=0, max_frames=7).frames) == 7


@given(st.lists(st.integers(0, 6), max_size=40))
def test_pauses_are_scipys_peaks_and_prominences(motion):
    motion = np.array(motion, float)
    minima, found = find_peaks(-motion, prominence=0)
    assert [array.tolist() for array in pauses(motion)] == [
        minima.tolist(),
        [*found["prominences"]],
    ]
