"""The Hugging Face hub and its cache. Only data files are fetched, and no code from it is ever run."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

from tokentell.backends.config import CONFIG_FILES
from tokentell.backends.template import TEMPLATE_FILES
from tokentell.errors import ModelUnavailable, NotDownloaded
from tokentell.plugin import Model

log = logging.getLogger(__name__)

_PROBE_SECONDS = 3
_VOCABULARY = re.compile(r"tokenizer\.json|tekken\.json|\w+\.model(\.v\w+)?")
_BESIDE_IT = {"config.json", *CONFIG_FILES, *TEMPLATE_FILES}

constants.HF_HUB_DISABLE_TELEMETRY = True  # a self-hosted service asks the hub for files and nothing else


class Repository:
    """A model's repository, for one attempt at loading. The cache may have been filled by other programs.

    Once a branch is in the cache, the hub is asked only for that commit. So files never come from two
    commits, and the branch is not moved under a program that has its weights there.
    """

    def __init__(self, model: Model, *, download: bool) -> None:
        self._model, self._download = model, download
        self._cache = Path(constants.HF_HUB_CACHE, f"models--{model.repository.replace('/', '--')}")

    @property
    def commit(self) -> str:
        """The commit that the files come from, or the revision's own name until that is known."""
        return self._earlier_commit or self._named_commit

    @cached_property
    def names(self) -> set[str]:
        """All its files, or the cached ones where the hub cannot be asked for the list."""
        if (listed := self._listed(self.commit)) is not None:
            return listed
        if (cached := self._cached(self.commit)) and not self._is_in_reach():
            return cached
        with self._fetching("the list of files"):
            self._probe()
            # This fetches no file, but leaves the list in the cache for a start with no network.
            hub.snapshot_download(self._model.repository, revision=self.commit, allow_patterns=[])
        return self._listed(self.commit) or set()

    def path(self, name: str) -> Path:
        """Return a file's place in the cache. A download is locked, so only one worker makes it."""
        if (path := self._cache / "snapshots" / self.commit / name).is_file():
            return path
        if pinned := self._model.files.get(name):
            for path in (snapshot / name for snapshot in self._cache.glob("snapshots/*")):
                if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == pinned:
                    return path
        with self._fetching(name):
            # The download itself retries a dead network for half a minute, and hides the cause.
            url = hub.hf_hub_url(self._model.repository, name, revision=self.commit)
            hub.get_hf_file_metadata(url, timeout=_PROBE_SECONDS)
            return Path(hub.hf_hub_download(self._model.repository, name, revision=self.commit))

    @property
    def _named_commit(self) -> str:
        reference = self._cache / "refs" / self._model.revision
        return reference.read_text().strip() if reference.is_file() else self._model.revision

    @cached_property
    def _earlier_commit(self) -> str | None:
        """The commit to go on with, if another program moved the branch and fetched too little."""
        if not (self._cache / "refs" / self._model.revision).is_file():
            return None
        named = {path.read_text().strip() for path in self._cache.glob("refs/**/*") if path.is_file()}
        newest_first = sorted(self._cache.glob("snapshots/*"), key=lambda path: -path.stat().st_mtime)
        unnamed = (snapshot.name for snapshot in newest_first if snapshot.name not in named)
        if not (earlier := next(filter(self._has_more, unnamed), None)) or self._is_in_reach():
            return None
        log.warning("%s counts with the earlier commit %s, whose files are here", self._model.id, earlier)
        return earlier

    def _has_more(self, commit: str) -> bool:
        """Whether the cache has a file of that commit which is read here, and which the branch's may lack."""
        named = self._named_commit
        cached = self._cached(named)
        lacking = self._cached(commit) - cached - _files_in(self._cache / ".no_exist" / named)
        lacking &= self._listed(named) or lacking
        has_vocabulary = any(map(_VOCABULARY.fullmatch, cached))
        return bool(lacking & _BESIDE_IT) or (not has_vocabulary and any(map(_VOCABULARY.fullmatch, lacking)))

    def _listed(self, commit: str) -> set[str] | None:
        with suppress(errors.CachedRepoTreeNotFoundError):
            return {file.path for file in hub.get_cached_repo_tree(self._model.repository, revision=commit)}
        return None

    def _cached(self, commit: str) -> set[str]:
        return _files_in(self._cache / "snapshots" / commit)

    def _is_in_reach(self) -> bool:
        """Whether the hub answers for this commit. Raises `NotDownloaded` if it may not be asked yet."""
        if constants.HF_HUB_OFFLINE:
            return False
        with self._fetching("the list of files"), suppress(OSError, httpx2.HTTPError):
            self._probe()
            return True
        return False

    def _probe(self) -> None:
        hub.repo_info(self._model.repository, revision=self._named_commit, timeout=_PROBE_SECONDS)

    @contextmanager
    def _fetching(self, what: str) -> Iterator[None]:
        """Keep the hub client quiet, and raise its failure as `ModelUnavailable`, with cause and remedy."""
        if not self._download:
            raise NotDownloaded(f"{what} is not downloaded yet")
        clients_log = logging.getLogger("huggingface_hub")
        level = clients_log.level
        clients_log.setLevel(logging.ERROR)
        try:
            with disable_progress_bars():
                yield
        except (OSError, httpx2.HTTPError) as error:
            source, cause = self._model.repository, _cause_and_remedy(error, self._model)
            raise ModelUnavailable(
                f"cannot get {what} of {source}@{self._model.revision[:12]}: {cause}"
            ) from error
        finally:
            clients_log.setLevel(level)


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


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
