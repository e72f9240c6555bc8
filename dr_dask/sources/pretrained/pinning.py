"""Which model makes the features, exactly, and what it needs. Settled once, on the driver."""

import importlib.util
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from dr_dask.errors import InputError
from dr_dask.planning.resources import Resources
from dr_dask.sources.pretrained.weights import locate, need_extra
from dr_dask.store.location import Location

LIBRARY_BYTES = {"cpu": 420_000_000, "cuda": 820_000_000}
"""What importing transformers takes, by PyTorch's build, whether or not there is a GPU."""


@dataclass(frozen=True)
class ModelRecipe:
    name: str
    """A Hugging Face name, or a folder's absolute path."""
    revision: str | None
    """The hub's commit; None for a folder."""
    digest: str
    """Of the weights and settings. Rows made under equal digests may be mixed."""
    features: int
    side: int
    """The longer side of the model's input, in pixels."""
    worker_bytes: int
    """PyTorch, the weights and one batch."""
    mean_of_patches: bool = False
    """For a transformer with no pooler and no class token. A recipe without this takes the first patch."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def require(self, memory_limit: int) -> None:
        """Refuses workers that the model would stall or kill."""
        one_task = Resources(1, 1, memory_limit)
        if self.worker_bytes > one_task.task_bytes:
            raise InputError(
                f"{self.name} {one_task.shortfall(self.worker_bytes)}.\n"
                "Raise --memory-limit, use fewer --workers, or choose a smaller model."
            )


def resolve(name_or_folder: str) -> ModelRecipe:
    """Fetches the model if need be, and pins it. Raises InputError for one that cannot serve."""
    need_extra()
    path = Path(name_or_folder).expanduser()
    is_folder = path.is_dir() or path.is_absolute()
    name = str(path.absolute()) if is_folder else name_or_folder
    folder, digest = locate(name, None, serves=lambda digest: _note(digest).exists())
    features, side, held = _sizes(name, folder, digest)
    held += LIBRARY_BYTES["cuda" if importlib.util.find_spec("nvidia") else "cpu"]
    return ModelRecipe(name, None if is_folder else folder.name, digest, features, side, held, True)


def _note(digest: str) -> Location:
    """Only a trial tells a model's sizes. That takes seconds, so the hub's cache keeps the answer."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Location.of(HF_ASSETS_CACHE) / "dr-dask" / f"{digest}.json"


def _sizes(name: str, folder: Path, digest: str) -> tuple[int, int, int]:
    note = _note(digest)
    with suppress(OSError, ValueError):
        return tuple(json.loads(note.read_bytes()))
    from dr_dask.sources.pretrained.network import Network

    sizes = Network(name, folder, "cpu").sizes()
    with suppress(OSError):
        note.write_bytes(json.dumps(sizes).encode())
    return sizes
