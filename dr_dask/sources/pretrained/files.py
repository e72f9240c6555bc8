"""A model's files: finding them, fetching them, and the digest that pins them."""

import hashlib
import importlib.util
from contextlib import suppress
from pathlib import Path

from dr_dask.errors import InputError

WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
SETTINGS = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "model.safetensors.index.json",
)
"""With the weights, all that is ever fetched: no code and no pickles."""


def need_extra() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise InputError(
            "--features MODEL needs the `models` extra, here and on every worker.\n"
            'In the dr-dask folder, run: pip install ".[models]"'
        )


def folder_of(name: str, revision: str | None = None) -> Path:
    """A local model's folder, or a hub model's in this machine's cache, fetched if it is not there."""
    folder = Path(name) if Path(name).is_absolute() else _snapshot(name, revision)
    if not (folder / "config.json").is_file():
        raise InputError(
            f"{name} has no config.json. --features takes a folder as transformers' save_pretrained "
            "writes it, at the same path on every worker."
        )
    if not _matching(folder, WEIGHTS):
        raise InputError(
            f"{name} has no model.safetensors. Other kinds of weights can run code and are not loaded; "
            "convert them to safetensors, or choose another model."
        )
    return folder


def digest_of(folder: Path) -> str:
    """Changes with the weights, the architecture or the preprocessing."""
    whole = hashlib.sha256()
    for path in _matching(folder, (*SETTINGS, *WEIGHTS)):
        with path.open("rb") as file:
            whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _snapshot(name: str, revision: str | None) -> Path:
    """The cache comes first, so a scheduled run needs no network and its model does not change by itself."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    def fetch(offline: bool) -> Path:
        wanted = [*SETTINGS, *WEIGHTS]
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=wanted, local_files_only=offline)
        )

    with suppress(OSError, ValueError):
        if _matching(folder := fetch(offline=True), WEIGHTS):
            return folder
    disable_progress_bars()
    try:
        return fetch(offline=False)
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise InputError(
            f"{name} is not a folder, and could not be fetched from Hugging Face ({type(error).__name__}).\n"
            "Check the name, as in facebook/dinov2-small, and the network; or give a model's folder."
        ) from None
