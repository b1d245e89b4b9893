"""The HTML report."""

import re
import shutil

import pytest
from helpers.pages import HOSTILE, browser
from helpers.processes import build_arguments

from kfds.selection.registry import METHODS
from kfds.store.manifest import Manifest


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(hostile, cli, tmp_path):
    root, built = hostile
    assert cli("report", built, "--root", root, "--out", "page.html").status == 0
    page = browser(tmp_path / "page.html")
    assert {"b", "i", "script", "link"} & {tag for tag, _ in page.tags} == set()
    assert {HOSTILE, "10 of 20", "distance from the last keyframe"} <= set(page.texts)
    assert "=cmd()/<i>bad.mp4" in "".join(page.texts)  # it may break after its slash
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(images) == 11
    for image in images:
        assert image.startswith("data:image/jpeg")
    (dots,) = (attributes["d"] for _, attributes in page.tags if attributes.get("class") == "dot")
    assert [float(x) for x in re.findall(r"M([\d.]+)", dots)] == [
        50 * i for i in Manifest(built)[0].frame_indices
    ]


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("confident", "query")])
def test_every_method_builds_and_reports(method, videos, cli, tmp_path, lasting_worker):
    options = "--method", method, "--format", "none", "--limit", 1, "--workers", 1
    assert cli(*build_arguments(videos, *options)).status == 0
    assert cli("report", "o", "--root", videos).status == 0
    assert "frame distance matrix" in (tmp_path / "o" / "report.html").read_text()
