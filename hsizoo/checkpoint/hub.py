"""Uploading a checkpoint and its card to the Hugging Face Hub."""

import re
from pathlib import Path

from hsizoo.checkpoint.sources import FILE, REPOSITORY, hub_library
from hsizoo.errors import InputError

CARD = "README.md"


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
