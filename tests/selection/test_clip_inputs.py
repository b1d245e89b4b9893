"""What a method is told of a clip besides its frames."""

import pytest
from helpers.internals import watch_decoding
from helpers.training import configured
from helpers.videos import add_video

import kfds
from kfds.store.manifest import Manifest
from kfds.training.examples import divide


class ByLabel(kfds.Method):
    uses_label = True

    def choose(self, clip, count):
        return [clip.label + 1]


class ByCamera(kfds.Method):
    uses_metadata = ("camera",)

    def choose(self, clip, count):
        assert list(clip.metadata) == ["camera"]
        assert clip.label == -1
        return [clip.metadata["camera"]]


@pytest.fixture
def rows(tmp_path):
    return [
        {
            "path": str(add_video(tmp_path, f"{number}.avi", number)),
            "label": "ab"[number % 2],
            "split": "train" if number < 4 else "test",
            "camera": number % 3,
            "remark": "",
        }
        for number in range(6)
    ]


@pytest.fixture
def picks(rows, tmp_path):
    def build(method, **options):
        built = kfds.build(
            rows, root=tmp_path, out=tmp_path / "o", method=method, frames=1, update=True, **options
        )
        return [
            row.frame_indices[0] for row in sorted(Manifest(built.path), key=lambda r: r.source)
        ]

    return build


def test_a_label_is_given_only_for_training_clips_also_after_an_update(rows, picks):
    assert picks(ByLabel()) == [1, 2, 1, 2, 0, 0]
    rows[0]["label"], rows[1]["split"] = "b", "test"
    assert picks(ByLabel()) == [2, 0, 1, 2, 0, 0]


def test_frames_that_a_label_chose_do_not_become_a_test_sample_when_their_video_breaks(
    rows, picks, tmp_path
):
    picks(ByLabel())
    rows[1]["split"] = "test"
    (tmp_path / "1.avi").write_text("broken")
    assert picks(ByLabel()) == [1, 1, 2, 0, 0]


def test_only_a_field_that_was_read_makes_an_update_choose_again(rows, picks, monkeypatch):
    assert picks(ByCamera()) == [0, 1, 2, 0, 1, 2]
    decoded = watch_decoding(monkeypatch)
    rows[0]["camera"], rows[1]["remark"] = 4, "new"
    assert picks(ByCamera()) == [4, 1, 2, 0, 1, 2]
    assert decoded == ["0.avi"]


@pytest.mark.parametrize("codes", [{"a": "A", "b": "B"}, {"a": 1, "b": 2}], ids=str)
def test_a_field_that_holds_the_labels_is_refused(rows, picks, codes):
    for row in rows:
        row["camera"] = codes[row["label"]]
    with pytest.raises(kfds.InputError, match="holds the labels"):
        picks(ByCamera())


def test_a_field_that_is_left_out_is_refused(picks):
    with pytest.raises(kfds.InputError, match="'camera', which no clip has"):
        picks(ByCamera(), metadata="remark")


def test_a_field_that_was_read_cannot_be_learnt(picks, tmp_path):
    picks(ByCamera())
    with pytest.raises(kfds.InputError, match="read the field 'camera'"):
        divide(Manifest(tmp_path / "o"), configured(label="camera"))
