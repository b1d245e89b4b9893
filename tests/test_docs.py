"""The manual's code blocks run, in their page's order, and its links lead somewhere."""

import importlib.util
import re
import shlex
import shutil
from pathlib import Path

import cv2
import openpyxl
import pytest
from helpers.files import REPOSITORY
from helpers.pages import blocks
from helpers.videos import busy, write_video

from kfds.cli import make_parser

PAGES = sorted(
    [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), REPOSITORY / "manifests/README.md"]
)
# These need a network or a full dataset, so they are only parsed.
ELSEWHERE = re.compile(r"ucf101(?!-sample\S+$)|\$dataset|s3://|train four|verify DIR")
QUICKLY = {  # by command
    "train": ["--epochs", 1, "--image-size", 32],
    "compare": ["--epochs", 1, "--image-size", 32, "--limit", 24],
}
OTHER_PROGRAMS = re.compile(r"pip |hf |python3 -m venv|source |for |done")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the examples take for granted."""
    folder = tmp_path_factory.mktemp("docs")
    clips = [(f"{'ab'[number % 2]}/clip{number}.mp4", number % 2) for number in range(12)]
    for number, (path, _) in enumerate(clips):
        write_video(folder / "videos" / path, busy(15, seed=number))
    write_video(folder / "clip.mp4", busy(40))
    for day in ("day1", "day2"):
        write_video(folder / day / "cam.mp4", busy(20, seed=int(day[-1])), fps=1)
    (folder / "frames/cat/clip1").mkdir(parents=True)
    for number, image in enumerate(busy(3)):
        cv2.imwrite(str(folder / f"frames/cat/clip1/{number}.jpg"), image)
    (folder / "clips.csv").write_text(dict(blocks(REPOSITORY / "docs/your-data.md"))["csv"])
    for cage in (1, 2, 3):
        write_video(folder / f"cage{cage}.mp4", busy(24, seed=20 + cage), fps=2)
    (folder / "events.csv").write_text(dict(blocks(REPOSITORY / "docs/recordings.md"))["csv"])
    questions = dict(blocks(REPOSITORY / "docs/video-language.md"))["csv"]
    (folder / "questions.csv").write_text(questions)
    (folder / "classes.txt").write_text("a\nb\n")
    for split, rows in (("train", clips[:2]), ("val", clips[2:4])):
        (folder / f"{split}.csv").write_text(
            "path,label\n" + "".join(f"{p},{n}\n" for p, n in rows)
        )
        (folder / f"{split}.txt").write_text("".join(f"videos/{p} {n}\n" for p, n in rows))
    book = openpyxl.Workbook()
    book.active.append(["Recording", "Behaviour", "Animal"])
    book.active.append(["clip.mp4", "run", "Rex"])
    book.save(folder / "labels.xlsx")
    shutil.copytree(REPOSITORY / "manifests", folder / "manifests")
    return folder


def prepare(page, cli, demo):
    """The datasets that a page tells its reader to have."""
    if page != "training":
        shutil.copytree(demo, "demo-norm_rows-0.5")
    wanted = {
        "loading": ["demo --format jpeg --limit 6 --out demo-jpeg"],
        "sharing": ["folder --root videos --out data"],
        "updating": [
            "folder --root videos --holdout 0.2 --out data",
            "train.csv --root videos --out monday",
            "val.csv --root videos --out tuesday",
        ],
    }
    for arguments in wanted.get(page, []):
        assert cli("build", *arguments.split()).status == 0


def run_command(line, cli):
    words = shlex.split(line, comments=True)
    if "=" in words[0]:  # a variable for this command
        del words[0]
    if words[0] == "kfds" and ELSEWHERE.search(shlex.join(words).replace("'", "")):
        make_parser().parse_args(words[1:])
    elif words[0] == "kfds":
        ran = cli(*words[1:], *QUICKLY.get(words[1], []))
        assert ran.status == 0, f"{line}\n{ran.err}"
    elif not OTHER_PROGRAMS.match(line):  # the benchmarks, and the scripts that run these tests
        script = words[1] if words[0] == "python" else words[0]
        assert (REPOSITORY / script).exists(), line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.stem)
def test_the_code_blocks_run(page, files, demo, cli, tiny_network, colour_model, request):
    if page.stem == "methods":  # its own methods, and `confident`, must reach a worker
        request.getfixturevalue("lasting_worker")
    shutil.copytree(files, ".", dirs_exist_ok=True)
    prepare(page.stem, cli, demo)
    for language, text in blocks(page):
        text = text.replace("resnet18.a1_in1k", tiny_network)  # in place of a download
        text = text.replace("image_size=112", "image_size=32")  # as QUICKLY does for commands
        text = text.replace(
            "--method confident", f"--method confident --param backbone={tiny_network}"
        )
        text = text.replace("--method query", f"--method query --param model={colour_model}")
        text = text.replace('{"text":', f'{{"model": {colour_model!r}, "text":')
        if language == "sh":
            for line in filter(None, map(str.strip, text.replace("\\\n", "").splitlines())):
                run_command(line, cli)
        elif language == "python":
            if "import decord" not in text or importlib.util.find_spec("decord"):
                exec(text, {"__name__": "__main__"})
        elif language == "toml":
            Path("mine.toml").write_text(text)
            assert "A build downloads" in cli("build", "mine.toml", "--dry-run").err
        else:
            assert language == "csv"  # the fixture `files` has saved it


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
