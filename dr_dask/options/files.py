"""Job files: YAML with a key for each flag, and paths relative to the file."""

import os
from typing import Any

import yaml

from dr_dask.errors import InputError
from dr_dask.options.values import one_or_many

_ABSENT = ("", "~", "null")


def is_job_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".yaml", ".yml"))


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Values stay text, so that a column named `no` or a code `010` is not taken for something else."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            loader = yaml.BaseLoader(file)
            node = loader.get_single_node()
        options = node and loader.construct_document(node)
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. "
            "Indent with spaces, and put patterns in single quotes."
        ) from None
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{path} holds no options. Write one on each line, as in `source: photos/`.")
    keys = [key.value.lower().replace("-", "_") for key, _ in node.value]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{path} sets {repeated[0]!r} twice. Keep one.")
    return {key: value for key, value in dict(options or {}).items() if value not in _ABSENT}


def anchored(options: dict[str, Any], job_file: str | os.PathLike[str]) -> dict[str, Any]:
    folder = os.path.realpath(os.path.dirname(os.path.expanduser(job_file)))

    def anchor(path: str) -> str:
        return path if "://" in path else os.path.normpath(os.path.join(folder, os.path.expanduser(path)))

    paths: dict[str, Any] = {
        name: anchor(options[name]) for name in ("source", "out", "model") if name in options
    }
    if "labels" in options:
        paths["labels"] = [anchor(path) for path in one_or_many(options["labels"])]
    if is_job_file(options.get("cluster", "")):
        paths["cluster"] = anchor(options["cluster"])
    if options.get("features", "pixels") != "pixels" and os.path.isdir(anchor(options["features"])):
        paths["features"] = anchor(options["features"])
    return options | paths
