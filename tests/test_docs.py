"""The manual's examples run, its links lead somewhere, and it names every option."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dr_dask.options.job import Job
from tests import oracle
from tests.support import RELEASE, ROOT, released

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def examples(text):
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def case(page):
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.parent != ROOT))


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page.read_text())])
def test_examples_run(page, tmp_path):
    run_all(examples(page.read_text()), tmp_path)


@pytest.mark.slow
def test_the_released_manuals_examples_still_run(tmp_path):
    """Those of a page that today's manual begins with have run already."""
    today = [examples(page.read_text()) for page in PAGES]
    paths = released("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").decode().split()
    pages = [
        examples(released("show", f"{RELEASE}:{path}").decode()) for path in paths if path.endswith(".md")
    ]
    assert sum(map(len, pages)) > 10
    for number, own in enumerate(pages):
        if not any(own == page[: len(own)] for page in today):
            run_all(own, tmp_path / str(number))


def run_all(blocks, tmp_path):
    oracle.photos(tmp_path / "photos", 60)
    oracle.photos(tmp_path / "test-photos", 12, seed=2)
    for path in oracle.photos(tmp_path / "new-photos", 6, seed=1).glob("*/*"):
        path.rename(tmp_path / "new-photos" / path.name)
    features, labels = oracle.blobs(90, 8, classes=3)
    table = pd.DataFrame(features).add_prefix("x").assign(**{"class": np.array(["a", "b", "c"])[labels]})
    table.to_csv(tmp_path / "table.csv", index=False)
    np.save(
        tmp_path / "images.npy", np.random.default_rng(0).integers(256, size=(90, 12, 12), dtype=np.uint8)
    )
    np.save(tmp_path / "labels.npy", labels)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks:
        done = subprocess.run(
            [*RUNNERS[language], code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_every_option_is_in_the_manual():
    listed = re.findall(r"`--(?:no-)?([a-z-]+)", (ROOT / "docs/options.md").read_text())
    assert set(Job.model_fields) <= {name.replace("-", "_") for name in listed}
