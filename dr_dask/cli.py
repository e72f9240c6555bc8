"""The `dr-dask` command. Its flags are made from the Job's fields."""

import contextvars
import gc
import io
import json
import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from dr_dask import api, progress
from dr_dask.errors import AlarmError, DrDaskError, InputError
from dr_dask.options.commands import TAKES, choices, is_switch
from dr_dask.options.fields import flag
from dr_dask.options.job import Job
from dr_dask.results import Results
from dr_dask.secrets import redact, redact_all
from dr_dask.store import history

INTERRUPTED = 130
_METAVARS = {"fail_drop": "POINTS"}
_REPEATED = ("labels", "test_labels", "exclude")
_ADDING_UP = ("methods", "dims", "vote", "precision", "ignore_columns", "na_values", "feature_column")
"""Lists that may be spread over several uses of their flag."""


def main() -> None:
    gc.set_threshold(50_000)  # Collections would take a fifth of the time of the imports to come.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="dr-dask")
    finally:
        gc.freeze()  # The last collection would take longer than a small run's search.


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="dr-dask")
def cli() -> None:
    """Which dimensionality reduction, at how many dimensions, keeps the nearest neighbours?

    Start with `dr-dask demo`. Exit status: 0 done, 1 failed, 2 bad options or input, 75 the folder is in use.
    """


def _option(name: str) -> click.Option:
    field, default = Job.model_fields[name], Job.model_fields[name].default
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
    words = field.description if shown in (None, "") else f"{field.description}  [default: {shown}]"
    if is_switch(name):
        return click.Option([f"{flag(name)}/{flag('no_' + name)}"], default=None, help=field.description)
    metavar = "|".join(choices(name)) or _METAVARS.get(name, name.rpartition("_")[2].upper())
    return click.Option([flag(name)], multiple=name in (*_REPEATED, *_ADDING_UP), metavar=metavar, help=words)


def _command(name: str, words: str, call: Callable[..., Any], **arguments: bool) -> None:
    """`arguments` says which of the positional ones are required."""

    def callback(as_json: bool, quiet: bool, **values: Any) -> None:
        positional = [values.pop(f"{argument}_argument") for argument in arguments]
        options = {option: value for option, value in values.items() if value not in (None, ())}
        options |= {option: ",".join(options[option]) for option in _ADDING_UP if option in options}
        with _reporting(as_json), progress.showing(logging.WARNING if quiet else logging.INFO):
            _refuse_extras(click.get_current_context().args)
            context = contextvars.copy_context()
            context.run(api.may_use_temporary_folder.set, False)
            _show(context.run(call, *positional, **options), as_json)

    parameters: list[click.Parameter] = [
        click.Argument([f"{argument}_argument"], required=needed, metavar=argument.upper())
        for argument, needed in arguments.items()
    ]
    parameters += map(_option, TAKES.get(name, ()))
    parameters += [
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
        click.Option(["--quiet", "-q"], is_flag=True, help="Log warnings and errors only."),
    ]
    cli.add_command(click.Command(name, {"allow_extra_args": True}, callback, parameters, help=words))


def _refuse_extras(extras: list[str]) -> None:
    if extras:
        more = f" and {len(extras) - 1:,} more" * (len(extras) > 1)
        raise InputError(
            f"Unexpected {extras[0]!r}{more}. Put quotes round a glob or a path with spaces, "
            "and commas in a list (--dims 5,10). A switch such as --color takes no value."
        )


def _show(result: Any, as_json: bool) -> None:
    if as_json:
        value = result.record if isinstance(result, Results) else getattr(result, "as_dict", lambda: result)()
        click.echo(json.dumps(redact_all(value), indent=2))
    else:
        click.echo(history.format_status(result) if isinstance(result, dict) else str(result))


@contextmanager
def _reporting(as_json: bool) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _leave("Stopped. The same command resumes the run.", INTERRUPTED)
    except AlarmError as error:
        _show(error.results, as_json)
        _leave(str(error), error.status)
    except DrDaskError as error:
        _leave(f"Error: {error}", error.status)
    except BrokenPipeError:
        raise
    except OSError as error:
        _leave(f"Error: {error}", DrDaskError.status)
    except Exception:
        _leave(f"{traceback.format_exc()}This is a fault in dr-dask. Published results are untouched.", 1)


def _leave(message: str, status: int) -> None:
    click.echo(progress.printable(redact(message)), err=True)
    raise click.exceptions.Exit(status)


_command("demo", "Run the whole job on 3,000 sample images.", api.demo)
_command("run", "Ingest, fit, cross-validate and report. SOURCE may be a job file.", api.run, source=False)
_command("plan", "Say what `run` would need, and write nothing.", api.plan, source=False)
_command("ingest", "Store SOURCE as a Zarr array, and nothing more.", api.ingest, source=False)
_command("reduce", "Write the reduced rows of SOURCE, which needs no labels.", api.reduce, source=False)
_command(
    "predict", "Find the rows stored in DIR nearest to those of SOURCE.", api.predict, dir=True, source=False
)
_command("export", "Write the model in DIR as FILE: .npz, .onnx or .faiss.", api.export, dir=True, file=True)
_command("status", "Show the state of the last or current run in DIR, and the history.", api.status, dir=True)
