"""S3 as root and output, and its outages."""

import math
import socket
import time
from pathlib import Path

import pytest
from helpers.files import contents
from helpers.processes import free_port

import kfds

pytestmark = pytest.mark.usefixtures("ray_on_loopback_only")


def test_a_foreign_or_leased_prefix_is_refused(s3, videos):
    s3.pipe_file("bucket/theirs/data.bin", b"x")
    with pytest.raises(kfds.InputError, match="holds other files"):
        kfds.build("folder", root=videos, out="s3://bucket/theirs", overwrite=True)
    s3.pipe_file("bucket/leased/.kfds-unfinished/lock", f"{time.time()} another-machine".encode())
    with pytest.raises(kfds.InputError, match="Another build"):
        kfds.build("folder", root=videos, out="s3://bucket/leased")
    s3.pipe_file(
        "bucket/leased/.kfds-unfinished/lock", f"{time.time() - 100} another-machine".encode()
    )
    assert len(kfds.Dataset(kfds.build("folder", root=videos, out="s3://bucket/leased").path)) == 12


class Outage:
    """This process's requests to S3 fail, once `left` more have been made."""

    def __init__(self, monkeypatch, status=None):
        from aiobotocore.client import AioBaseClient
        from botocore.exceptions import ClientError, EndpointConnectionError

        async def call(*arguments, real=AioBaseClient._make_api_call):
            self.left -= 1
            if self.left < 0 and status:
                reply = {"Error": {"Code": str(status)}}
                raise ClientError(reply | {"ResponseMetadata": {"HTTPStatusCode": status}}, "Get")
            if self.left < 0:
                raise EndpointConnectionError(endpoint_url="http://127.0.0.1/bucket")
            return await real(*arguments)

        self.left = math.inf
        monkeypatch.setattr(AioBaseClient, "_make_api_call", call)


@pytest.mark.parametrize(
    "use",
    [
        lambda url: kfds.Dataset(url)[0],
        lambda url: next(iter(kfds.stream(url))),
        kfds.verify,
        lambda url: kfds.merge([url], out=f"{url}-merged", overwrite=True),
    ],
)
@pytest.mark.parametrize("status", [None, 503])
def test_an_outage_at_any_request_is_one_clear_error(use, status, s3, videos, monkeypatch):
    if not s3.exists("bucket/small"):
        kfds.build("folder", root=videos, out="s3://bucket/small", limit=1)
    outage = Outage(monkeypatch, status)
    for requests in (*range(10), 15, 25, 40):
        outage.left = requests
        try:
            use("s3://bucket/small")
        except kfds.KfdsError as error:
            assert "cannot be reached" in str(error)
            assert not isinstance(error, kfds.InputError)
        else:
            assert outage.left >= 0
            assert requests > 0
            break


@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_listing_removes_no_clip(status, s3, videos, cli, monkeypatch):
    s3.put(f"{videos}/test/", "bucket/listed", recursive=True)
    Path("t.csv").write_text("path\na/clip9.mp4\nb/clip10.mp4\nc/clip11.mp4")
    build = "build", "t.csv", "--root", "s3://bucket/listed", "--partial", "--out", "o", "--update"
    assert cli(*build).status == 0
    outage, before = Outage(monkeypatch, status), contents("o")
    for requests in range(6):
        outage.left = requests
        assert cli(*build).status in (1, 2)
        assert contents("o") == before


def test_a_stalled_store_stops_the_build_and_fails_no_clip(
    s3, videos, cli, monkeypatch, worker_processes
):
    s3.put(f"{videos}/test/", "bucket/stalled", recursive=True)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        ran = cli("build", "folder", "--root", "s3://bucket/stalled", "--out", "o", "--timeout", 1)
    assert ran.status == 1
    assert "sent nothing of s3://bucket/stalled/" in ran.err


def test_an_outage_is_no_unreadable_video(s3, monkeypatch):
    Outage(monkeypatch, 503).left = 0
    with pytest.raises(kfds.KfdsError, match="cannot be reached"):
        kfds.select("s3://bucket/one.mp4")


def test_an_outage_in_a_worker_stops_the_build_and_fails_no_clip(
    s3, videos, cli, monkeypatch, worker_processes
):
    s3.put(f"{videos}/test/", "bucket/three", recursive=True)
    build = "build", "folder", "--root", "s3://bucket/three", "--out", "o"
    with monkeypatch.context() as patch:  # this process keeps the client that it has
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        ran = cli(*build)
    assert ran.status == 1
    assert "cannot be reached: Could not connect" in ran.err
    assert "same command" in ran.err
    assert not Path("o/failures.csv").exists()
    assert cli(*build).status == 0
