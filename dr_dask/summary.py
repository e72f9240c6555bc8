"""A run's record in words, for the terminal."""

from collections.abc import Callable
from typing import Any

from dr_dask import news
from dr_dask.progress import printable
from dr_dask.words import aligned, leaked_by, plural

SHOWN_CLASSES = 12
LONGEST_CLASS = 40


def text(record: Any, folder: str) -> str:
    parts = {"run": _run, "ingest": _ingest, "reduce": _reduce, "predict": _predict}[record["command"]](
        record
    )
    files = [name for name in record["files"] if name.endswith((".html", ".parquet")) or name in _MAIN_FILES]
    groups = [] if record["command"] == "run" else [record["results"] or record["data"]]
    written = "\n".join(f"{folder.rstrip('/')}/{name}" for name in [*files, *groups])
    changes = "\n".join(news.sentences(record["changes"])) if record.get("changes") else ""
    return printable("\n\n".join(part for part in [*parts, changes, written] if part))


_MAIN_FILES = ("accuracy.csv", "fidelity.csv", "predictions.csv", "clean.csv", "reduced.csv", "reduced.npy")


def _run(record: dict[str, Any]) -> list[str]:
    verdict = "\n".join([record["headline"], *record["notes"]])
    recall = [_fidelity_table(record)] if "fidelity" in record else []
    tested = record.get("test_rows")
    rows = f"{_rows(record)} Tested on {plural(tested, 'other row')}." if tested else _rows(record)
    if record["queries"] < (tested or record["counts"]["rows"]):
        rows += f" Scored on a sample of {record['queries']:,} rows."
    if "accuracy" not in record:
        return [rows, *recall, verdict]
    guess = record["guess"]
    guessing = (
        f"Always guessing the largest class: accuracy {guess['accuracy']:.2f}, "
        f"balanced {guess['balanced_accuracy']:.2f}."
    )
    body = [f"{rows}\n{_classes(record)}", f"{_table(record)}\n{guessing}"]
    body += recall
    return [*body, verdict] if record["beats_guessing"] or recall else [verdict, *body]


def _ingest(record: dict[str, Any]) -> list[str]:
    counts = record["counts"]
    classes = f"{plural(counts['classes'], 'class')}." if counts["classes"] else "No labels."
    return [f"{_rows(record)} {classes}"]


def _reduce(record: dict[str, Any]) -> list[str]:
    return [f"{_rows(record)}\nReduced with {news.delivery(record['delivered'])}."]


def _predict(record: dict[str, Any]) -> list[str]:
    found = record["predicted"]
    searched = plural(record["stored_rows"], "stored row")
    delivered = record["delivered"]
    vote = (
        f" and a {delivered['weights']} vote of {delivered['vote']:,}" if delivered.get("vote", 1) > 1 else ""
    )
    lines = [_rows(record), f"Searched {searched}, with {news.delivery(delivered)}{vote}."]
    if found["labelled"]:
        lines.append(_accuracy(found))
    return ["\n".join(lines)]


def _accuracy(found: dict[str, Any]) -> str:
    plain = f"{found['accuracy']:.2f}% ({found['right']:,} of {found['labelled']:,} right)"
    if not found.get("leaks"):
        return f"Accuracy: {plain}."
    twin = leaked_by(found.get("leaks_by_group", 0))
    if found["accuracy_without_leaks"] is None:
        return (
            f"There is no accuracy to give: every labelled row has {twin} among the stored rows "
            f"(see leaks.csv). With those leaks, it is {plain}."
        )
    return (
        f"Accuracy: {found['accuracy_without_leaks']:.2f}% without {plural(found['leaks'], 'row')} with "
        f"{twin} among the stored rows (see leaks.csv), and {plain} with them."
    )


def _rows(record: dict[str, Any]) -> str:
    counts = record["counts"]
    rejected = f"; {counts['rejected']:,} rejected (see rejected.csv)" if counts["rejected"] else ""
    return f"{plural(counts['rows'], 'row')} of {plural(counts['features'], 'feature')}{rejected}."


def _classes(record: dict[str, Any]) -> str:
    listed, total = list(record["classes"].items())[:SHOWN_CLASSES], record["counts"]["classes"]
    names = [f"{printable(name[:LONGEST_CLASS], lines=False)} ({count:,})" for name, count in listed]
    more = [f"and {total - len(listed):,} more"] if total > len(listed) else []
    return f"{total:,} classes: {', '.join(names + more)}"


def _table(record: dict[str, Any]) -> str:
    def figures(row: dict[str, Any]) -> dict[str, str]:
        return {
            "accuracy": f"{row['accuracy']:.2f}",
            "sd": f"{row['sd']:.2f}" if row["sd"] else "",
            "95% interval": _interval(row),
            "balanced": f"{row['balanced_accuracy']:.2f}",
        }

    return _settings(record["accuracy"], figures, record["recommended"] if record["beats_guessing"] else {})


def _fidelity_table(record: dict[str, Any]) -> str:
    def figures(row: dict[str, Any]) -> dict[str, str]:
        return {
            "bytes": f"{row['bytes']:,}",
            "recall": f"{row['recall']:.2f}",
            "95% interval": _interval(row),
        }

    return _settings(record["fidelity"], figures, record["recommended"] if record["reaches_target"] else {})


def _interval(row: dict[str, Any]) -> str:
    return f"{row['ci_low']:.2f} to {row['ci_high']:.2f}"


def _settings(
    rows: list[dict[str, Any]], figures: Callable[[dict[str, Any]], dict[str, str]], chosen: dict[str, Any]
) -> str:
    """A dimension that the rank cut to the one above it is left to the CSV file."""
    varying = [name for name in ("precision", "vote") if len({row.get(name) for row in rows}) > 1]
    lines, seen = [["method", "dims", "used", *varying, *figures(rows[0]), ""]], set()
    for row in rows:
        setting = row["method"], row["used_dims"], *(row[name] for name in varying)
        if isinstance(row["dims"], int) and setting in seen:
            continue
        seen.add(setting)
        names = ["method", "dims", "used_dims", *varying]
        mark = "recommended" if all(row[name] == chosen.get(name) for name in names) else ""
        lines.append([*(str(row[name]) for name in names), *figures(row).values(), mark])
    return aligned(lines, left=1)
