"""What becomes of the owner's words in a card."""

import shutil

import pytest
import yaml
from helpers.files import VERSION1, VERSION2

import kfds

ABOUT = "## About\n\n- **note**: all gave consent\n- **size**: 3 hours\n\n```python\nprint(1)\n```"


@pytest.fixture
def replaced(videos, tmp_path):
    """Gives the front matter and the text of an edited dataset's card, after an --overwrite."""

    def replace(dataset, edit, damage=False):
        out = shutil.copytree(dataset, tmp_path / "o")
        (out / "README.md").write_bytes(edit((out / "README.md").read_text()).encode())
        if damage:
            (out / "manifest.arrow").write_text("damaged")
        kfds.build("folder", root=videos, out=out, overwrite=True, shard_size=4, format="mp4")
        _, front, text = (out / "README.md").read_text().split("---\n", 2)
        return yaml.safe_load(front), text

    return replace


def text_of(dataset):
    return (dataset / "README.md").read_text().split("---\n", 2)[2]


@pytest.mark.parametrize("damage", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_what_lies_around_the_block_stays(replaced, jpeg_dataset, dataset, damage, newline):
    def edit(card):
        card = card.replace("tags:", "license: mit\ntags:").replace("<!-- kfds", "Hi.\n\n<!-- kfds")
        return f"{card}\n{ABOUT}\n".replace("\n", newline)

    front, text = replaced(jpeg_dataset, edit, damage)
    assert front["license"] == "mit"
    assert text == f"\nHi.\n{text_of(dataset)}\n{ABOUT}\n"


@pytest.mark.parametrize("old", [None, VERSION1 / "jpeg", VERSION1 / "mp4", VERSION2 / "dataset"])
def test_a_section_among_kfdss_lines_moves_below_the_block(replaced, jpeg_dataset, dataset, old):
    _, text = replaced(
        old or jpeg_dataset, lambda card: card.replace("## Loading", f"{ABOUT}\n\n## Loading")
    )
    assert text == f"{text_of(dataset)}\n{ABOUT}\n"


def test_the_owners_terms_stand_alone(replaced, jpeg_dataset):
    _, text = replaced(
        jpeg_dataset, lambda card: card.replace("The terms of the source", "CC0 for")
    )
    assert text.count("## Terms") == 1
    assert text.endswith("## Terms\n\nCC0 for videos apply.\n")
