"""A signal stops the run, whatever the library that it interrupts does with the exception."""

import json
import signal
import sys
from contextlib import suppress

import numpy as np
import pytest
from matplotlib.backends.backend_svg import FigureCanvasSVG

import dr_dask


def in_a_finalizer(number):
    class Doomed:
        def __del__(self):
            signal.raise_signal(number)

    Doomed()


def swallowed(number):
    with suppress(BaseException):
        signal.raise_signal(number)


def wrapped(number):
    try:
        signal.raise_signal(number)
    except BaseException as error:
        raise ImportError("initialization failed") from error


@pytest.fixture
def foreground():
    """A shell's background jobs ignore Ctrl-C."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize(
    ("interrupt", "number"),
    [
        (in_a_finalizer, signal.SIGTERM),
        (swallowed, signal.SIGTERM),
        (wrapped, signal.SIGTERM),
        (swallowed, signal.SIGINT),
    ],
)
def test_a_signal_during_the_report_publishes_nothing(dr, out, monkeypatch, foreground, interrupt, number):
    def print_svg(*arguments, real=FigureCanvasSVG.print_svg, **options):
        interrupt(number)
        return real(*arguments, **options)

    tracebacks, source = [], out.with_name("rows.npz")
    monkeypatch.setattr(FigureCanvasSVG, "print_svg", print_svg)
    monkeypatch.setattr(sys, "unraisablehook", tracebacks.append)
    np.savez(source, features=np.random.default_rng(0).normal(size=(60, 4)), labels=np.arange(60) % 2)
    result = dr("run", source, "--out", out, "--methods", "none", "--folds", 2, status=128 + number)
    assert not tracebacks and "Traceback" not in result.output
    status = json.loads(dr("status", out, "--json").stdout)
    assert (status["state"], status["published"]) == ("stopped", None)
    assert dr_dask.ingest(source, out).record["counts"]["rows"] == 60, "the signal outlived its run"
