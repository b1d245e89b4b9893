"""Conversations for video-language models, and the times that reach them."""

import json
import re

import numpy as np
import pytest
from helpers.language import tiny_processor
from helpers.videos import number_on, numbered, write_video
from PIL import Image

import kfds

TIMES_MS = [0, 100, 2500, 2600, 61_000]  # a variable rate
TALK = [{"from": "human", "value": "Look: <image>\nWho?"}, {"from": "gpt", "value": "Ann"}]


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    write_video(folder / "v.mp4", numbered(5), times_ms=TIMES_MS)
    fields = {"options": ["A. one", "B. two"], "reply": "A", "talk": TALK, "odd": "<audio>"}
    rows = [{"path": "v.mp4", "q": q, "cell": json.dumps(TALK), **fields} for q in ("Why?", "How?")]
    return kfds.build(
        rows, root=folder, out=folder / "o", method="all", columns={"query": "q"}
    ).path


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    from transformers import AutoProcessor

    return AutoProcessor.from_pretrained(tiny_processor(tmp_path_factory.mktemp("processor")))


def exported(questions, out, form="chat", **options):
    kfds.export(questions, out, as_=form, **options)
    return [json.loads(line) for line in (out / "train.jsonl").read_text().splitlines()]


def test_each_image_has_its_time_before_it(questions, tmp_path):
    first, second = exported(questions, tmp_path, prompt="{q}\n{options}", answer="reply")
    frames = "".join(f"{time / 1000:.2f} s: <image>\n" for time in TIMES_MS)
    assert first["messages"] == [
        {"role": "user", "content": f"{frames}Why?\nA. one\nB. two"},
        {"role": "assistant", "content": "A"},
    ]
    assert second["images"] == first["images"]
    shown = [number_on(np.array(Image.open(tmp_path / path))) for path in first["images"]]
    assert shown == list(range(5))
    described = json.loads((tmp_path / "dataset_info.json").read_text())
    assert described["train"]["file_name"] == "train.jsonl"


@pytest.mark.parametrize("field", ["talk", "cell"])
def test_a_conversation_is_kept_with_the_frames_in_its_marked_place(questions, tmp_path, field):
    question, answer = exported(questions, tmp_path, prompt=field)[0]["messages"]
    assert re.fullmatch(r"Look: (\S+ s: <image>\n){5}Who\?", question["content"])
    assert (question["role"], answer) == ("user", {"role": "assistant", "content": "Ann"})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "needs --prompt"),
        ({"prompt": "question"}, "'question', which v.mp4 lacks; it has q, "),
        ({"prompt": "talk", "answer": "reply"}, "omit --answer"),
        ({"prompt": "What is it?", "answer": "odd"}, "stray"),
        ({"prompt": "q", "form": "images"}, "are for --as chat"),
    ],
)
def test_a_wrong_field_is_refused_before_anything_is_written(questions, tmp_path, options, reason):
    with pytest.raises(kfds.InputError, match=reason):
        exported(questions, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_parts_go_through_a_processor_with_their_times(questions, processor, tmp_path):
    line = exported(questions, tmp_path, "chat-parts", prompt="q", answer="reply")[0]
    images = [Image.open(tmp_path / path) for path in line["images"]]
    inputs = processor(text=processor.apply_chat_template(line["messages"]), images=[images])
    times = re.findall(r"([\d.]+) s: <fake", processor.decode(inputs["input_ids"][0]))
    assert [1000 * float(time) for time in times] == TIMES_MS


def test_a_video_processor_shows_a_samples_true_times(questions, processor, counting):
    sample = kfds.Dataset(questions)[0]
    inputs = processor(
        text="<video>",
        videos=[sample["frames"]],
        video_metadata=[sample["video_metadata"]],
        do_sample_frames=False,
    )
    shown = re.findall(r"Frame from (\d+:\d+)", processor.decode(inputs["input_ids"][0]))
    assert shown == ["00:00", "00:00", "00:02", "00:02", "01:01"]
    steady = kfds.Dataset(counting, frames=2)[0]["video_metadata"]
    assert steady == {
        "total_num_frames": 40,
        "fps": 25,
        "duration": 1.6,
        "frames_indices": [11, 31],
    }
