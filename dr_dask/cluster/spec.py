"""cluster.yaml: which cluster to use, checked before any work starts."""

import difflib
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from dr_dask.errors import InputError
from dr_dask.options import files
from dr_dask.options.cluster import ClusterOptions
from dr_dask.options.fields import Bytes

_ADDRESS = re.compile(r"([a-z]+://)?(\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}/?|inproc://.+")


def _beside_file(path: str, info: ValidationInfo) -> str:
    return os.path.abspath(os.path.join(info.context or "", os.path.expanduser(path)))


def _existing(path: str) -> str:
    if not os.path.isfile(path):
        raise ValueError(f"{path} does not exist")
    return path


def _address(text: str) -> str:
    if not _ADDRESS.fullmatch(text):
        raise ValueError("expected an address such as tls://HOST:8786")
    return text.rstrip("/")


def _seconds(value: Any) -> float:
    from dask.utils import parse_timedelta

    try:
        return parse_timedelta(value)
    except (KeyError, IndexError, TypeError, ValueError):
        raise ValueError("expected a time such as 90s, 10m or 2h") from None


FilePath = Annotated[str, AfterValidator(_beside_file)]
ExistingFile = Annotated[FilePath, AfterValidator(_existing)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Tls(_Section):
    ca_file: ExistingFile
    cert: ExistingFile
    key: ExistingFile | None = None
    """Left out where `cert` holds the key too."""


class Adaptive(_Section):
    minimum: int = Field(0, ge=0)
    maximum: int = Field(ge=1)


class Spec(_Section):
    address: Annotated[str, AfterValidator(_address)] | None = None
    scheduler_file: FilePath | None = None
    cluster_class: str | None = Field(None, alias="class")
    options: dict[str, Any] = {}
    workers: int | None = Field(None, ge=1)
    adaptive: Adaptive | None = None
    threads: int | None = Field(None, ge=1)
    memory_limit: Bytes | None = None
    tls: Tls | None = None
    wait: Annotated[float, BeforeValidator(_seconds), Field(gt=0)] | None = None

    @property
    def kind(self) -> Literal["local", "running", "class"]:
        return (
            "class" if self.cluster_class else "running" if self.address or self.scheduler_file else "local"
        )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {name for name, value in self.model_dump(by_alias=True).items() if value}
        form = next((name for name in _FORMS if name in given), None)
        if extra := sorted(given - {form, "wait"} - _FORMS[form]):
            raise ValueError(f"{extra[0]} does not go with {form or 'a local cluster'}. Leave it out")
        if form == "class" and bool(self.workers) == bool(self.adaptive):
            raise ValueError("class needs a size: give either workers or adaptive")
        if self.adaptive and self.adaptive.minimum > self.adaptive.maximum:
            raise ValueError("adaptive has its minimum above its maximum")
        return self


_FORMS = {
    "class": {"options", "workers", "adaptive", "threads", "memory_limit", "tls"},
    "address": {"tls"},
    "scheduler_file": {"tls"},
    None: {"workers", "memory_limit"},
}


def spec_for(options: ClusterOptions) -> Spec:
    """The cluster that --cluster, --workers and --memory-limit describe."""
    sizes = {name: value for name in ("workers", "memory_limit") if (value := getattr(options, name))}
    if not options.cluster or options.cluster == "local":
        spec = Spec.model_validate({})
    elif _ADDRESS.fullmatch(options.cluster):
        spec = Spec.model_validate({"address": options.cluster})
    else:
        spec = _load(Path(options.cluster).expanduser())
    if sizes and spec.kind != "local":
        raise InputError("--workers and --memory-limit size a local cluster. Leave them, or --cluster, out.")
    return spec.model_copy(update=sizes)


def _load(path: Path) -> Spec:
    content = files.load(
        path, "--cluster takes a cluster.yaml, or an address such as tls://HOST:8786.", typed=True
    )
    try:
        keyed = {str(key).replace("-", "_"): value for key, value in content.items()}
        return Spec.model_validate(keyed, context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_described, error.errors()))}.") from None


def _described(problem: Any) -> str:
    *section, _ = problem["loc"] or [""]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        model: Any = {"tls": Tls, "adaptive": Adaptive}[section[0]] if section else Spec
        known = [field.alias or name for name, field in model.model_fields.items()]
        nearest = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1, cutoff=0)[0]
        return f"unknown key {key} (did you mean {nearest}?)"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
