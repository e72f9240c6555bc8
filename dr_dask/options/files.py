"""Job files and cluster files: YAML with a key for each option, and paths relative to the file."""

import os
import re
from typing import Any

import yaml

from dr_dask.errors import InputError
from dr_dask.options.values import one_or_many

_ABSENT = ("", "~", "null", None)


class _Typed(yaml.SafeLoader):
    """YAML would read a walltime of 12:00:00 as 43200, and an account 0123 as 83."""


_Typed.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if re.fullmatch(r"[-+]?(0|[1-9][0-9_]*)", node.value) else node.value,
)


def is_job_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".yaml", ".yml"))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Values stay text, so that a column named `no` or a code `010` is not taken for something else."""
    if options := load(path, "Check the job file's path."):
        return options
    raise InputError(f"{path} holds no options. Write one on each line, as in `source: photos/`.")


def load(path: str | os.PathLike[str], remedy: str, typed: bool = False) -> dict[str, Any]:
    """`remedy` is for a file that cannot be read. With `typed`, numbers and switches are not left as text."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            loader = (_Typed if typed else yaml.BaseLoader)(file)
            node = loader.get_single_node()
        options = node and loader.construct_document(node)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. "
            "Indent with spaces, and put patterns in single quotes."
        ) from None
    if not node or not options:
        return {}
    if not isinstance(options, dict):
        raise InputError(f"{path} holds no options. Write one on each line, as `key: value`.")
    keys = [key.value.lower().replace("-", "_") for key, _ in node.value]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{path} sets {repeated[0]} twice. Keep one.")
    return {key: value for key, value in options.items() if value not in _ABSENT}


def anchored(options: dict[str, Any], job_file: str | os.PathLike[str]) -> dict[str, Any]:
    folder = os.path.realpath(os.path.dirname(os.path.expanduser(job_file)))

    def anchor(path: str) -> str:
        return path if "://" in path else os.path.normpath(os.path.join(folder, os.path.expanduser(path)))

    paths: dict[str, Any] = {
        name: anchor(options[name]) for name in ("source", "test", "out", "model") if name in options
    }
    for name in options.keys() & {"labels", "test_labels"}:
        paths[name] = [anchor(path) for path in one_or_many(options[name])]
    if is_job_file(options.get("cluster", "")):
        paths["cluster"] = anchor(options["cluster"])
    if options.get("features", "pixels") != "pixels" and os.path.isdir(anchor(options["features"])):
        paths["features"] = anchor(options["features"])
    return options | paths
