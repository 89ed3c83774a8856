"""Downloads the catalogue's files into the cache. One that is cut goes on from where it stopped."""

import json
import os
import time
from pathlib import Path

from zoo_core.interfaces.progress import Progress
from zoo_core.registry.catalogue import catalogue
from zoo_core.system.files import cache_dir, write_whole

PATIENCE = 30  # seconds of silence that count as a cut
PAUSES = (0.1, 0.5, 2, 8)  # seconds before each further try, counted anew whenever a try gets further
PASSING = (408, 416, 429, 500, 502, 503, 504)  # answers after which another try may succeed


def address(name: str) -> str:
    mirror = os.environ.get("ZOO_DATA_MIRROR")
    return f"{mirror.rstrip('/')}/{name}" if mirror else catalogue().downloads[name]


def download_path(name: str) -> Path:
    return cache_dir() / "downloads" / name


def download(name: str, progress: Progress) -> Path:
    """Fetch a file unless the cache has it. It gets its name only once it is whole, and is NAME.part until then."""
    import requests
    from filelock import FileLock

    target = download_path(name)
    part, facts = (target.with_name(f"{name}.{ending}") for ending in ("part", "part.json"))
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(download_path("lock"), is_singleton=True):
        furthest, failures = _size(part), 0
        while not target.exists():
            try:
                _fetch_rest(name, part, facts, progress)
                part.replace(target)
                facts.unlink()
            except requests.RequestException as error:
                failures, furthest = (
                    (0 if _size(part) > furthest else failures + 1),
                    max(furthest, _size(part)),
                )
                passing = isinstance(error, requests.ConnectionError | requests.Timeout) or (
                    error.response is not None and error.response.status_code in PASSING
                )
                if not passing or failures >= (len(PAUSES) if furthest else 3):
                    raise
                progress.say(
                    f"The download of {name} broke off at {_size(part) / 1e6:,.0f} MB. Trying again."
                )
                time.sleep(PAUSES[failures])
    return target


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_rest(name: str, part: Path, facts: Path, progress: Progress) -> None:
    """Add to `part` only if the server still has the file that it was begun from, which `facts` describes."""
    import requests
    import urllib3

    done = _size(part) if facts.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={done}-"} if done else {})
    with requests.get(address(name), headers=headers, stream=True, timeout=PATIENCE) as response:
        span, _, whole = response.headers.get("Content-Range", "").partition("/")
        done = done if response.status_code == 206 else 0  # a server may ignore the range
        total = whole if done else response.headers.get("Content-Length", "")
        version = json.dumps([address(name), total, *map(response.headers.get, ("ETag", "Last-Modified"))])
        if response.status_code == 416 or (
            done and (version != facts.read_text() or not span.startswith(f"bytes {done}-"))
        ):
            facts.unlink(missing_ok=True)
            raise requests.ConnectionError("The file has changed on the server.")
        response.raise_for_status()
        expected = int(total) if total.isdigit() else 0
        with (
            part.open("ab" if done else "wb") as file,
            progress.task(f"Fetching {name}", expected, "bytes") as advance,
        ):
            write_whole(facts, version)
            advance(done)
            try:
                while chunk := response.raw.read1(
                    1 << 20
                ):  # whatever has arrived, so that a cut loses nothing
                    advance(file.write(chunk))
            except urllib3.exceptions.HTTPError as error:
                raise requests.ConnectionError(error) from error
        if _size(part) < expected:
            raise requests.ConnectionError("The answer ended early.")
