"""The dataset's card."""

import csv
import gc
import re
import shlex

import av
import pytest
import yaml
from helpers.pages import HOSTILE, Page, blocks
from helpers.processes import collector_off
from markdown_it import MarkdownIt

import kfds


def python_blocks(path):
    return [text for language, text in blocks(path) if language == "python"]


@pytest.mark.parametrize("format", ["jpeg", "mp4"])
def test_the_cards_snippets_run(tmp_path, capsys, format):
    out = kfds.build("demo", out=tmp_path / "o", format=format, limit=6).path
    for block in python_blocks(out / "README.md"):
        exec(block, {"PATH": str(out)})
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_the_cards_snippet_and_select_leave_no_decoder_for_a_forked_worker_to_hang_on(
    dataset, videos
):
    snippet = next(block for block in python_blocks(dataset / "README.md") if "av.open" in block)
    with collector_off():
        exec(snippet, {"PATH": str(dataset)})
        kfds.select(next(videos.rglob("*.mp4")), frames=2)
        containers = [
            thing for thing in gc.get_objects() if type(thing) is av.container.InputContainer
        ]
        assert [container for container in containers if container.streams] == []


def test_a_hostile_class_name_stays_text_in_the_card_and_the_csv(hostile):
    _, front, body = (hostile[1] / "README.md").read_text().split("---\n", 2)
    assert (
        yaml.safe_load(front)["dataset_info"][0]["features"][0]["dtype"]["class_label"]["names"][
            "0"
        ]
        == HOSTILE
    )
    html = MarkdownIt().render(body)
    assert f"0: {HOSTILE}" in Page(html).texts
    assert "<b>" not in html
    assert HOSTILE in shlex.split(re.search("^kfds build folder.*", body, re.M)[0])
    rows = list(csv.reader((hostile[1] / "failures.csv").read_text().splitlines()))
    assert rows[1][0] == "'=cmd()/<i>bad.mp4"
