"""Bring a catalog's files to disk: from the first source that delivers them, or out of a zip."""

import logging
import shutil
import sys
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from hsizoo.errors import InputError
from hsizoo.io.benchmarks.catalog import File

log = logging.getLogger(__name__)

TIMEOUT = 30  # seconds of silence after which a source is given up


class DownloadError(InputError):
    """No source delivered a file. The message lists what each one did."""


def is_published_copy(path: Path, file: File) -> bool:
    import pooch

    if file.checksum is None:
        return True
    algorithm, _, digest = file.checksum.partition(":")
    return pooch.file_hash(path, algorithm) == digest


def download(file: File, folder: Path) -> Path:
    """Fetch `file` into `folder`, where it appears only when it is whole and checked."""
    import pooch
    import requests

    from hsizoo.io.write.atomic import staged

    fetch = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=TIMEOUT)
    target = folder / file.name
    failures = []
    with staged(target) as partial:
        for url in file.urls:
            print(f"Downloading {url}", file=sys.stderr)
            try:
                fetch(url, partial, None)
            except requests.RequestException as error:
                fault = _describe(error)
            else:
                fault = _fault(partial, file)
            if not fault:
                return target
            failures.append(f"  {url}: {fault}")
        raise DownloadError("\n".join([f"Could not download {file.name}:", *failures]))


def _describe(error: OSError) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut"
    return f"no answer ({type(error).__name__})"


def _fault(path: Path, file: File) -> str:
    if is_published_copy(path, file):
        return ""
    # HyRANK's checksum is known from hearsay alone, and a zip's own checksums guard what is taken out of it.
    if file.name.endswith(".zip") and zipfile.is_zipfile(path):
        log.warning("%s is whole, but its checksum is not the one on record.", file.name)
        return ""
    return f"sent something else ({path.stat().st_size:,} bytes, wrong checksum)"


def unpack(archive: Path, file: File, folder: Path) -> Path:
    """Copy the member called like `file` into `folder`. The archive's own paths are never used."""
    from hsizoo.io.write.atomic import staged  # not at the top, since `hsizoo list` must not wait for NumPy

    target = folder / file.name
    try:
        with zipfile.ZipFile(archive) as zipped:
            member = next((name for name in zipped.namelist() if PurePosixPath(name).name == file.name), None)
            if member is None:
                raise InputError(f"{archive} holds no {file.name}. Replace it with the publisher's archive.")
            with staged(target) as partial, zipped.open(member) as source, partial.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is damaged ({error}). Remove it and get it again.") from error
    return target
