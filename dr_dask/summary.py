"""A run's record in words, for the terminal."""

from typing import Any

from dr_dask.progress import printable
from dr_dask.words import aligned, plural

SHOWN_CLASSES = 12
LONGEST_CLASS = 40


def text(record: dict[str, Any], folder: str) -> str:
    parts = {"run": _run, "ingest": _ingest, "reduce": _reduce, "predict": _predict}[record["command"]](
        record
    )
    files = [name for name in record["files"] if name.endswith((".html", ".parquet")) or name in _MAIN_FILES]
    groups = [record["results"] or record["data"]] * (record["command"] != "run")
    written = "\n".join(f"{folder.rstrip('/')}/{name}" for name in [*files, *groups])
    return printable("\n\n".join(part for part in [*parts, written] if part))


_MAIN_FILES = ("accuracy.csv", "predictions.csv", "reduced.csv")


def _run(record: dict[str, Any]) -> list[str]:
    guess = record["guess"]
    scored = f"Scored on a sample of {record['queries']:,} rows. " * (
        record["queries"] < record["counts"]["rows"]
    )
    guessing = (
        f"{scored}Always guessing the largest class: accuracy {guess['accuracy']:.2f}, "
        f"balanced {guess['balanced_accuracy']:.2f}."
    )
    body = [f"{_rows(record)}\n{_classes(record)}", f"{_table(record)}\n{guessing}"]
    verdict = "\n".join([record["headline"], *record["notes"]])
    return [*body, verdict] if record["beats_guessing"] else [verdict, *body]


def _ingest(record: dict[str, Any]) -> list[str]:
    counts = record["counts"]
    classes = f"{plural(counts['classes'], 'class')}." if counts["classes"] else "No labels."
    return [f"{_rows(record)} {classes}"]


def _reduce(record: dict[str, Any]) -> list[str]:
    return [f"{_rows(record)}\nReduced with {_setting(record)}."]


def _predict(record: dict[str, Any]) -> list[str]:
    found = record["predicted"]
    searched = plural(record["stored_rows"], "stored row")
    lines = [_rows(record), f"Searched {searched}, with {_setting(record)}."]
    if found["labelled"]:
        lines.append(
            f"Accuracy: {found['accuracy']:.2f}% ({found['right']:,} of {found['labelled']:,} right)."
        )
    return ["\n".join(lines)]


def _setting(record: dict[str, Any]) -> str:
    return f"{record['delivered']['method']} at {plural(record['delivered']['dims'], 'dimension')}"


def _rows(record: dict[str, Any]) -> str:
    counts = record["counts"]
    rejected = f"; {counts['rejected']:,} rejected (see rejected.csv)" if counts["rejected"] else ""
    return f"{plural(counts['rows'], 'row')} of {plural(counts['features'], 'feature')}{rejected}."


def _classes(record: dict[str, Any]) -> str:
    listed, total = list(record["classes"].items())[:SHOWN_CLASSES], record["counts"]["classes"]
    names = [f"{printable(name[:LONGEST_CLASS], lines=False)} ({count:,})" for name, count in listed]
    return f"{total:,} classes: {', '.join(names)}" + (
        f", and {total - len(listed):,} more" * (total > len(listed))
    )


def _table(record: dict[str, Any]) -> str:
    """A dimension that the rank cut to the one above it is left to accuracy.csv."""
    rows, seen = [["method", "dims", "used", "accuracy", "sd", "95% interval", "balanced", ""]], set()
    for row in record["accuracy"]:
        if isinstance(row["dims"], int) and (row["method"], row["used_dims"]) in seen:
            continue
        seen.add((row["method"], row["used_dims"]))
        mark = "recommended" if row == record["recommended"] and record["beats_guessing"] else ""
        figures = f"{row['accuracy']:.2f}", f"{row['sd']:.2f}" if row["sd"] else ""
        interval = f"{row['ci_low']:.2f} to {row['ci_high']:.2f}"
        rows.append(
            [row["method"], str(row["dims"]), str(row["used_dims"]), *figures, interval]
            + [f"{row['balanced_accuracy']:.2f}", mark]
        )
    return aligned(rows, left=1)
