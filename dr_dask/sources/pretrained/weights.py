"""A model's files: finding them, fetching them, and the digest that pins them."""

import hashlib
import importlib.util
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dr_dask.errors import InputError

WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
PROCESSING = ("preprocessor_config.json", "processor_config.json")
FILES = ("config.json", *PROCESSING, "model.safetensors.index.json", *WEIGHTS)
"""All that is ever fetched or loaded: no code and no pickles."""


def need_extra() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise _lacks_extra()


def _lacks_extra() -> InputError:
    return InputError(
        "--features MODEL needs the `models` extra, here and on every worker.\n"
        'In the dr-dask folder, run: pip install ".[models]"'
    )


def locate(name: str, revision: str | None, serves: Callable[[str], bool]) -> tuple[Path, str]:
    """A model's folder on this machine, and its digest. An absolute `name` is the folder itself.

    The hub is asked only if the digest of the cached files does not serve, as when another program left
    half of them. So a scheduled run needs no network, and its model does not change by itself.
    """
    if Path(name).is_absolute():
        return _checked(name, Path(name))
    with suppress(InputError):
        folder, digest = _checked(name, _snapshot(name, revision, offline=True))
        if serves(digest):
            return folder, digest
    return _checked(name, _snapshot(name, revision, offline=False))


def stamp_of(folder: Path) -> list[tuple[int, int]]:
    """Changes when a file is written, and costs far less than the digest."""
    return [(found.st_size, found.st_mtime_ns) for found in map(Path.stat, _matching(folder, FILES))]


@contextmanager
def pinned_only(folder: Path) -> Iterator[Path]:
    """A folder of links to the files that the digest covers, so that their settings can name no other."""
    with TemporaryDirectory() as view:
        for path in _matching(folder, FILES):
            Path(view, path.name).symlink_to(path)
        yield Path(view)


def _checked(name: str, folder: Path) -> tuple[Path, str]:
    try:
        settings = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(
            f"{name} is not a folder with a readable config.json.\n--features takes a folder as "
            "transformers' save_pretrained writes it, at the same path on every worker."
        ) from None
    if not _matching(folder, WEIGHTS):
        raise InputError(
            f"{name} has no model.safetensors. Other kinds of weights can run code and are not loaded.\n"
            "Convert them to safetensors, or choose another model."
        )
    if "pretrained_cfg" in settings:
        if not importlib.util.find_spec("timm"):
            raise _lacks_extra()
    elif not _matching(folder, PROCESSING):
        raise InputError(
            f"{name} has no preprocessor_config.json, which says how images are prepared for it.\n"
            "Save its image processor beside it, or choose an image model such as facebook/dinov2-small."
        )
    return folder, _digest(folder)


def _digest(folder: Path) -> str:
    """Changes with the weights, the architecture or the preprocessing."""
    whole = hashlib.sha256()
    for path in _matching(folder, FILES):
        with path.open("rb") as file:
            whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _snapshot(name: str, revision: str | None, offline: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    try:
        found = snapshot_download(name, revision=revision, allow_patterns=[*FILES], local_files_only=offline)
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise InputError(
            f"{name} is not a folder, and could not be fetched from Hugging Face ({type(error).__name__}).\n"
            "Check the name, as in facebook/dinov2-small, and the network; or give a model's folder."
        ) from None
    return Path(found).absolute()
