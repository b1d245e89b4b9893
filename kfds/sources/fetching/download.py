"""Fetching a dataset's archives."""

import logging
import shutil
import ssl
import time
from contextlib import suppress
from pathlib import Path

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from kfds.common.text import size_text
from kfds.disk import locations
from kfds.disk.folders import drafted
from kfds.errors import BuildError
from kfds.sources.recipe import Download

# Pauses between tries add up to 90 s, unless the host asks for more. New bytes reset the count.
RETRY = Retry(7, backoff_factor=1, backoff_max=30, status_forcelist=(408, 429, 500, 502, 503, 504))
MAX_WAIT_SECONDS = 600
TIMEOUT_SECONDS = 60
WEB_PAGE = "the host sent a web page in place of the file"
INTERRUPTIONS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)

logger = logging.getLogger(__name__)


class BadCertificate(OSError):
    """Trying again would not help."""


def fetch(download: Download, folder: Path, progress: bool) -> None:
    """Put the file in `folder`, whole and checked, continuing an earlier attempt.

    Raises OSError, of which requests' errors are a kind, with the reason.
    """
    with drafted(folder / download.name, resumable=True) as part:
        part.touch()
        _fill(download, part, progress)


def _fill(download: Download, part: Path, progress: bool) -> None:
    folder = part.parent
    if download.size and shutil.disk_usage(folder).free < 2 * download.size - part.stat().st_size:
        raise BuildError(
            f"{download.name} and its contents need {size_text(2 * download.size)} in {folder}: "
            "free some space, or set KFDS_DATA to a folder on another disk."
        )
    furthest = part.stat().st_size
    retry = RETRY
    while True:
        try:
            _continue(download, part, progress)
            break
        except (*INTERRUPTIONS, requests.HTTPError) as error:
            if part.stat().st_size > furthest:
                furthest = part.stat().st_size
                retry = RETRY
            retry = _wait_after(error, retry, download)
    if problem := _problem(download, part):
        part.unlink()
        raise OSError(problem)


def _wait_after(error: requests.RequestException, retry: Retry, download: Download) -> Retry:
    """Gives what is left of `retry`; raises if another try is of no use."""
    if refusal := _certificate_error(error):
        raise BadCertificate(refusal.verify_message.removesuffix(".")) from error
    asked = 0.0
    trouble = "the connection failed"
    if (reply := error.response) is not None:
        if not retry.is_retry("GET", reply.status_code):
            raise error
        trouble = f"the host answered {reply.status_code} {reply.reason}"
        with suppress(InvalidHeader):
            asked = retry.get_retry_after(reply.raw) or 0
    if asked > MAX_WAIT_SECONDS:
        raise OSError(f"{trouble}, and asks to wait {asked / 60:.0f} minutes") from error
    try:
        retry = retry.increment("GET", download.url)
    except MaxRetryError:
        raise OSError(f"{trouble} again and again") from error
    seconds = max(asked, retry.get_backoff_time())
    logger.warning("%s: %s; trying again in %.0f s.", download.name, trouble, seconds)
    time.sleep(seconds)
    return retry


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """urllib3 and requests each raise another error while they handle it."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error


def _continue(download: Download, part: Path, progress: bool) -> None:
    have = part.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(download.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        if have and reply.status_code == requests.codes.range_not_satisfiable:
            return  # it was complete
        reply.raise_for_status()
        if "html" in reply.headers.get("Content-Type", ""):
            raise OSError(WEB_PAGE)
        if reply.status_code != requests.codes.partial_content:
            have = 0
        total = download.size or have + int(reply.headers.get("Content-Length", 0))
        bar = tqdm(
            desc=download.name,
            initial=have,
            total=total,
            unit="B",
            unit_scale=True,
            disable=not progress,
        )
        with bar, part.open("ab" if have else "wb") as file:
            for chunk in reply.iter_content(1 << 16):
                bar.update(file.write(chunk))
        # A reply may end early without an error: it has no length, or is a part of what was asked.
        whole = reply.headers.get("Content-Range", "").rpartition("/")[2]
        promised = 0 if "Content-Length" in reply.headers else download.size or 0
        if part.stat().st_size < (int(whole) if whole.isdecimal() else promised):
            raise requests.ConnectionError("the reply ended early")


def _problem(download: Download, part: Path) -> str | None:
    with part.open("rb") as file:
        if file.read(512).lstrip().lower().startswith((b"<!doctype", b"<html")):
            return WEB_PAGE
    if download.size and part.stat().st_size != download.size:
        return f"it has {part.stat().st_size:,} bytes, not {download.size:,}"
    if download.sha256 and locations.sha256(str(part)) != download.sha256.lower():
        return "its SHA-256 hash is not the recipe's"
    return None
