"""The datasets' loaded lists and recipes, saved differently or mangled."""

import pytest
from helpers.sources import from_annotations, harmless, mangled, refusal_allowed
from hypothesis import example, given
from hypothesis import strategies as st

from kfds.sources.recipe import RECIPES, load_recipe

LISTS = {
    "kth": (
        "00sequences.txt",
        b"Prose\nperson01_boxing_d1\tframes\t1-95, 96-185\nperson11_running_d2 frames 3-9\n",
    ),
    "mmac": (
        "S07_Brownie/labels.dat",
        b"1 197 take-big_bowl--\n198 271 none---\n272 374 take-fork--\n",
    ),
    "hmdb51": (
        "brush_hair_test_split1.txt",
        b"a_brush_hair_u_0.avi 1 \n#b_brush_hair_u_0.avi 2 \n",
    ),
}


@pytest.mark.parametrize(("recipe", "count"), [("kth", 3), ("mmac", 2), ("hmdb51", 2)])
@given(data=st.data(), valid=st.booleans())
def test_a_list_is_read_if_valid_and_if_mangled_may_get_a_clear_error(
    tmp_path_factory, recipe, count, data, valid
):
    name, original = LISTS[recipe]
    root = tmp_path_factory.getbasetemp() / f"mangled-{recipe}"
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(data.draw((harmless if valid else mangled)(original)))
    loaded = load_recipe(recipe)
    if recipe == "hmdb51":
        loaded.classes = ["brush_hair"]
        for fold in "23":
            (root / name.replace("1", fold)).write_bytes(original)
    with refusal_allowed(not valid):
        clips = [clip for clip in from_annotations(loaded, root).clips if clip.label >= 0]
        for clip in clips:
            assert clip.span.end is None or 0 <= clip.span.start < clip.span.end
        if valid:
            assert len(clips) == count


UCF11 = (RECIPES / "ucf11.toml").read_bytes()


@given(mangled(UCF11))
@example(UCF11)
def test_a_mangled_recipe_gives_clips_or_a_clear_error(tmp_path_factory, data):
    (folder := tmp_path_factory.getbasetemp() / "mangled-recipe").mkdir(exist_ok=True)
    (folder / "r.toml").write_bytes(data)
    with refusal_allowed(data != UCF11):
        recipe = load_recipe(folder / "r.toml")
        assert recipe.classes
        assert from_annotations(recipe, folder).clips
