"""The cache."""

import numpy as np
import pytest

import kfds
from kfds.disk.cache import Cache, optional_cache, pack_arrays, unpack_arrays


@pytest.fixture(autouse=True)
def empty_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KFDS_DATA", str(tmp_path))


def test_arrays_come_back_as_they_were_and_may_be_changed():
    arrays = [np.arange(6, dtype=np.float16).reshape(2, 3).T, np.empty((0, 4), np.uint8)]
    with optional_cache("a/b") as cache:
        cache.put([(b"key", pack_arrays(arrays))])
    with optional_cache("a/b") as cache:
        found, missing = unpack_arrays(cache.get(b"key")), cache.get(b"other")
    assert [(a.dtype, a.shape, a.tolist()) for a in found] == [
        (a.dtype, a.shape, a.tolist()) for a in arrays
    ]
    assert found[0].flags.writeable
    assert missing is None


def test_damage_is_an_error_only_where_the_cache_is_needed(tmp_path):
    (tmp_path / "c.sqlite").write_text("not a database, and long enough to show it")
    with pytest.raises(kfds.KfdsError, match="delete it"):
        Cache("c").get(b"key")
    for _ in range(2):  # the first clears it away
        with optional_cache("c") as cache:
            cache.put([(b"key", b"value")])
    assert Cache("c").get(b"key") == b"value"
