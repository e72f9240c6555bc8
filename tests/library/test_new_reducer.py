"""A new method is one file."""

import os
import shutil

import numpy as np

from tests import oracle
from tests.support import ROOT, command, group, table

LOUDEST = """
import numpy as np

from dr_dask.core.reducers.base import Model, Reducer


def fit(columns, spectrum, dimensions):
    return Model(np.eye(len(columns.mean))[np.argsort(-columns.deviation)[:dimensions]])


REDUCER = Reducer("the loudest features", "The features that vary most.", fit)
"""


def test_it_gets_through_the_command_the_report_and_predict(tmp_path):
    package = shutil.copytree(ROOT / "dr_dask", tmp_path / "copy/dr_dask")
    (package / "core/reducers/methods/loudest.py").write_text(LOUDEST)
    features, labels = oracle.blobs(120, 9)
    old, new = oracle.saved(tmp_path, features[:90], labels[:90]), tmp_path / "new.npy"
    np.save(new, features[90:])
    place = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(package.parent)}}

    command("run", old, "--out", "study", "--methods", "none,loudest", "--dims", "2,4", **place)
    command("predict", "study", new, "--out", "found", "--method", "loudest", "--dims", 4, **place)
    assert [row["method"] for row in table(tmp_path / "study/accuracy.csv")] == ["none", "loudest", "loudest"]
    assert "The features that vary most." in (tmp_path / "study/report.html").read_text()
    kept = np.argsort(-features[:90].std(axis=0))[:4]
    expected = oracle.nearest(features[90:, kept], features[:90, kept])
    assert (group(tmp_path / "found", "results")["neighbor"][:] == expected).all()
