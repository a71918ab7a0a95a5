"""The Hugging Face hub. Only data files are fetched, and no code from it is ever run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub import constants, errors

from tokentell.errors import ModelUnavailable
from tokentell.plugin import Model

_PROBE_SECONDS = 3

constants.HF_HUB_DISABLE_TELEMETRY = True  # a self-hosted service asks the hub for files and nothing else


def cached_file(model: Model, name: str) -> Path | None:
    path = hub.try_to_load_from_cache(model.repository, name, revision=model.revision)
    return Path(path) if isinstance(path, str) else None


def download(model: Model, name: str) -> Path:
    """Fetch a file into the hub's cache.

    The hub client locks it, so of several workers only one fetches it.
    """
    with _explained(model, name):
        # The download itself retries a dead network for half a minute, and hides the cause.
        url = hub.hf_hub_url(model.repository, name, revision=model.revision)
        hub.get_hf_file_metadata(url, timeout=_PROBE_SECONDS)
        return Path(hub.hf_hub_download(model.repository, name, revision=model.revision))


def cached_names(model: Model) -> set[str] | None:
    try:
        return {file.path for file in hub.get_cached_repo_tree(model.repository, revision=model.revision)}
    except errors.CachedRepoTreeNotFoundError:
        return None


def download_names(model: Model) -> set[str]:
    with _explained(model, "the list of files"):
        hub.repo_info(model.repository, revision=model.revision, timeout=_PROBE_SECONDS)
        # Fetches no file, but leaves the list in the cache for a start with no network.
        hub.snapshot_download(model.repository, revision=model.revision, allow_patterns=[])
        return cached_names(model) or set()


@contextmanager
def _explained(model: Model, what: str) -> Iterator[None]:
    """Turn a failure of the hub client into `ModelUnavailable`, with its cause and remedy."""
    try:
        yield
    except (OSError, httpx2.HTTPError) as error:
        source = f"{model.repository}@{model.revision[:12]}"
        raise ModelUnavailable(f"cannot get {what} of {source}: {_cause_and_remedy(error, model)}") from error


def _cause_and_remedy(error: Exception, model: Model) -> str:
    pull = f"tokentell models pull {model.id} --to DIR"
    carry = f"run `{pull}` where the hub is in reach, and set TOKENTELL_MODELS_DIR"
    match error:
        case errors.OfflineModeIsEnabled():
            return f"HF_HUB_OFFLINE is set. Unset it, or {carry}"
        case httpx2.TransportError():
            return f"no network to the hub ({error!r}). Mend that, or {carry}"
        case errors.RevisionNotFoundError():
            return "the hub has no such revision. Correct this model's `revision`"
        case errors.GatedRepoError():
            return "a token is needed. Accept the model's terms on the hub, and set HF_TOKEN"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return (
                f"the hub refused ({error.response.status_code}): a token is needed, or there is no such "
                f"repository. Set HF_TOKEN, check this model's `repository`, or {carry}"
            )
        case errors.HfHubHTTPError() if error.response.status_code == 404:
            return "the hub does not have it (404). Check this model's `repository` and `revision`"
        case errors.HfHubHTTPError():
            return f"the hub answered {error.response.status_code}. Wait, or {carry}"
    return f"{error}. Check the space and rights in the hub's cache folder (HF_HOME), or {carry}"
