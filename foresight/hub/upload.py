"""Uploads to the Hugging Face Hub."""

import time
from pathlib import Path

from huggingface_hub import HfApi, errors, utils

from foresight.errors import UserError
from foresight.runtime import log

_WAITS = (2, 10, 60)  # seconds, before each further try
_FAILURES = (OSError, errors.HTTPError)  # of whichever HTTP library the client has


def check_repo(repo: str | None) -> None:
    """Raise a UserError if a repository name is given and the Hub would not take it."""
    try:
        utils.validate_repo_id("name" if repo is None else repo)
    except errors.HFValidationError as error:
        raise UserError(f"--repo: {error}") from error


def logged_in_user() -> str:
    """Return the name of the Hub's user, or raise a UserError if nobody who can write is logged in."""
    try:
        who = HfApi().whoami()
    except _FAILURES as error:
        advice = "Run `hf auth login`, or set HF_TOKEN."
        raise UserError(f"Cannot log in to the Hugging Face Hub ({_first_line(error)}). {advice}") from error
    if who.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise UserError("Your Hugging Face token can only read. Log in with one that can write.")
    return who["name"]


def upload(folder: Path, repo: str, kind: str, public: bool) -> str:
    """Upload a folder and return its address, trying again if the Hub is busy. `kind` is `model` or `dataset`."""
    waits = list(_WAITS)
    while True:
        try:
            return _upload(folder, repo, kind, public)
        except _FAILURES as error:
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else 500
            if not waits or (status < 500 and status != 429):
                raise UserError(f"The upload to {repo} failed: {_first_line(error)}") from error
            log.warning("The upload failed (%s). Trying again in %d s.", _first_line(error), waits[0])
            time.sleep(waits.pop(0))


def _upload(folder: Path, repo: str, kind: str, public: bool) -> str:
    api = HfApi()
    address = api.create_repo(repo, repo_type=kind, private=not public, exist_ok=True)
    if not public and not api.repo_info(repo, repo_type=kind).private:
        raise UserError(f"{repo} exists and is public. Add --public to upload to it, or give another --repo.")
    api.upload_folder(repo_id=repo, repo_type=kind, folder_path=folder, commit_message="Upload from Foresight")
    return str(address)


def _first_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]
