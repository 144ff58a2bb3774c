"""Where a checkpoint comes from and goes to: a file, a run's folder, an https URL or the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from urllib.parse import unquote

from hsizoo.errors import InputError

Source = str | Path

FILE = "model.safetensors"  # its name in a run's folder and in a repository
MAX_DOWNLOAD = 2**31  # bytes
TIMEOUT = 30  # seconds of silence

REPOSITORY = r"\w[\w.-]*/\w[\w.-]*"
_HUB = re.compile(rf"hf://({REPOSITORY})(?:@(refs/pr/\d+|[^/]+))?(?:/(.*))?")
_URL = re.compile(r"([A-Za-z][\w+.-]+)://(?:[^/?#]*@)?([^?#]*)")

CARD = "README.md"


def is_remote(source: Source) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


def local_file(source: Source) -> Path:
    path = Path(source).expanduser()
    return path / FILE if path.is_dir() else path


def shown(source: Source) -> str:
    """The name for messages. A URL's password and query are left out, since a signed link is a secret."""
    found = _URL.match(source) if isinstance(source, str) else None
    return f"{found[1]}://{found[2]}" if found else str(local_file(source))


@contextmanager
def fetched(source: Source) -> Iterator[Path]:
    """The checkpoint as a local file. A download is never kept, so it can never be stale."""
    if not is_remote(source):
        if not (path := local_file(source)).is_file():
            raise InputError(f"There is no checkpoint file at {path}.")
        yield path
        return
    url, headers = _address(str(source))
    with TemporaryDirectory(prefix="hsizoo-") as folder:
        try:
            _download(url, headers, Path(folder) / FILE)
        except InputError as error:
            raise InputError(f"Cannot download {shown(source)}: {error}") from None
        yield Path(folder) / FILE


def hub_library() -> ModuleType:
    try:
        import huggingface_hub
    except ImportError as error:
        raise InputError("The Hugging Face Hub needs an extra: pip install 'hsizoo[hub]'.") from error
    return huggingface_hub


def _address(source: str) -> tuple[str, dict[str, str]]:
    if source.lower().startswith("https://"):
        return source, {}
    if not source.startswith("hf://"):
        raise InputError(f"{shown(source)} cannot be used. A checkpoint is a path, an https:// URL or hf://user/repo.")
    if not (found := _HUB.fullmatch(source)):
        raise InputError(f"{source} is not of the form hf://user/repo[@revision][/file].")
    hub, (repository, revision, file) = hub_library(), found.groups()
    try:
        url = hub.hf_hub_url(repository, file or FILE, revision=revision and unquote(revision))
    except ValueError as error:
        raise InputError(f"{source} names no repository. {error}") from error
    return url, hub.utils.build_hf_headers()


def _download(url: str, headers: dict[str, str], target: Path) -> None:
    import requests

    def stay_encrypted(response: requests.Response, **_: object) -> None:
        onward = response.headers["location"].lower() if response.is_redirect else ""
        if onward.startswith("http://") and not url.startswith("http://"):  # as the user's own HF_ENDPOINT may
            response.close()
            raise InputError("it redirects to an unencrypted address.")

    # A proxy must ask the origin too. requests drops the token when it is redirected to another host.
    headers = headers | {"Cache-Control": "no-cache"}
    try:
        response = requests.get(url, headers=headers, stream=True, timeout=TIMEOUT, hooks={"response": stay_encrypted})
        with response, target.open("wb") as file:
            if not response.ok:
                raise InputError(_refusal(response.status_code))
            announced = int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(1 << 16):
                if max(announced, file.tell() + len(chunk)) > MAX_DOWNLOAD:
                    raise InputError(f"it is over {MAX_DOWNLOAD / 2**30:g} GiB. Fetch it yourself and give its path.")
                file.write(chunk)
    except requests.exceptions.SSLError:
        raise InputError("the server's certificate is not trusted, or the secure connection failed.") from None
    except requests.exceptions.ChunkedEncodingError:
        raise InputError("the transfer was cut. Try again.") from None
    except requests.RequestException as error:
        raise InputError(f"no answer ({type(error).__name__}). Check the address and the connection.") from None


def _refusal(status: int) -> str:
    if status in (401, 403):
        return f"HTTP {status}. It is private or does not exist; for hf://, run `hf auth login` or set HF_TOKEN."
    return f"HTTP {status}." + (" Check the name, the revision and the file." if status == 404 else "")


def check_repository(repository: object) -> None:
    if not isinstance(repository, str) or not re.fullmatch(REPOSITORY, repository):
        raise InputError(f"repo must be user/name, not {repository!r}.")


def upload(checkpoint: Path, card: str, repository: str, *, public: bool, replace: bool) -> tuple[bool, str]:
    """Commit both files at once. Return whether the repository is public, and the commit's id.

    An existing repository keeps its visibility, so a public one takes the upload only if `public` is set.
    """
    hub = hub_library()
    if not hub.get_token():
        raise InputError("Uploading needs a Hugging Face token. Run `hf auth login` or set HF_TOKEN.")
    api = hub.HfApi()
    try:
        api.create_repo(repository, private=not public, exist_ok=True)
        before = api.model_info(repository)
        if not before.private and not public:
            raise InputError(f"{repository} is public. Add public=true to upload to it, or choose another repo.")
        if not replace and (taken := {FILE, CARD} & {file.rfilename for file in before.siblings or ()}):
            raise InputError(f"{repository} already has {' and '.join(sorted(taken))}. Add replace=true to replace.")
        files = [hub.CommitOperationAdd(FILE, checkpoint), hub.CommitOperationAdd(CARD, card.encode())]
        commit = api.create_commit(repository, files, commit_message="Upload with hsizoo", parent_commit=before.sha)
    except InputError:
        raise
    except Exception as error:  # the errors of its HTTP library, which changes between versions, share no base
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else str(error).strip().partition("\n")[0] or type(error).__name__
        advice = " The token must be allowed to write there." if status in (401, 403) else ""
        raise InputError(f"Could not upload to {repository}: {cause.rstrip('.')}.{advice}") from error
    return not before.private, commit.oid
