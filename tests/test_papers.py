"""The papers' jobs, and their figures."""

import numpy as np
import pytest
from PIL import Image

from benchmarks import papers
from dr_dask.options.study import DEFAULT_DIMS
from tests.support import ROOT, command, group, table


@pytest.fixture
def published(shared):
    if not papers.PUBLISHED.exists():
        pytest.skip(f"needs the first paper's accuracies in {papers.PUBLISHED}")


def labels_by_id(out):
    data = group(out, "data")
    return dict(zip(data["id"][:], data["classes"][:][data["label"][:]], strict=True))


@pytest.mark.slow
def test_coil_100_with_the_papers_settings(dr, published):
    runs = papers.results(dr, "coil-100")
    pca, rp = (papers.distances(runs, "coil-100", method) for method in ("pca", "rp"))
    assert pca.mean() <= 0.2
    assert pca.max() <= 0.6
    assert rp.mean() <= 0.5


@pytest.mark.slow
def test_pca_on_coil_100_does_not_degrade_with_the_default_options(dr, shared, tmp_path):
    dr("run", shared / "coil-100" / "coil-100_32x32.npz", "--methods", "pca", "--out", tmp_path)
    (curve,) = papers.curves([table(tmp_path / "accuracy.csv")], "pca")
    assert curve[DEFAULT_DIMS.index(30) :].min() > 98.8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mias", "colon", "leukemia"])
def test_the_small_sets_over_five_seeds(dr, published, name):
    runs = papers.results(dr, name, seeds=5)
    assert papers.distances(runs, name, "pca").mean() <= 4.5
    assert papers.distances(runs, name, "rp").mean() <= 2


@pytest.mark.slow
def test_leukemia_runs_every_method_in_500_mb(shared, tmp_path):
    methods = ["none", "pca", "rp", "lda", "fa", "fa-ml"]
    options = ["--methods", ",".join(methods), "--memory-limit", "500MB", "--workers", 2]
    done = command("run", shared / "leukemia" / "leukemia_train.csv", *options, "--out", tmp_path)
    assert list(dict.fromkeys(row["method"] for row in table(tmp_path / "accuracy.csv"))) == methods
    assert not any(word in done.stderr.lower() for word in ("pausing", "restarting", "killed", "lost"))


def test_thyroid_keeps_the_second_papers_numbers_of_features(dr, shared):
    (rows,) = papers.results(dr, "thyroid", "--methods", "pca,lda")
    kept = {row["method"]: int(row["used_dims"]) for row in rows if row["dims"] == "kaiser"}
    assert kept == {"pca": 7, "lda": 2}


@pytest.mark.parametrize(
    ("name", "shape", "largest_classes"),
    [
        ("mias", (322, 1024), [207]),
        ("colon", (62, 2000), [40, 22]),
        ("leukemia", (38, 7129), [27, 11]),
        ("oesophageal", (978, 12), [778, 200]),
    ],
)
def test_a_job_reads_its_data_as_found(dr, shared, tmp_path, name, shape, largest_classes):
    dr("ingest", *papers.job(name)[1:], "--out", tmp_path)
    data = group(tmp_path, "data")
    assert data["features"].shape == shape
    assert sorted(np.bincount(data["label"][:]), reverse=True)[: len(largest_classes)] == largest_classes


@pytest.mark.parametrize(
    ("name", "classes"), [("coil-100", {"1", "2", "10", "100"}), ("mias", {"CIRC", "NORM"})]
)
def test_a_job_reads_the_original_images(dr, shared, tmp_path, name, classes):
    labels = papers.job(name)[4:]
    dr("ingest", papers.job(name)[1], *labels, "--source", shared / name / "originals", "--out", tmp_path)
    assert set(labels_by_id(tmp_path).values()) == classes


@pytest.mark.parametrize(
    ("name", "files", "listed", "expected"),
    [
        ("zubud", ["object0001.view01.png", "object0002.view05.png"], "", ["0001", "0002"]),
        ("irma", ["1880.png", "1881.png"], "1880 34\n1881 6\n", ["34", "6"]),
        ("outex", ["000000.bmp", "000001.bmp", "000002.bmp"], "2\n000000.bmp 0\n000001.bmp 1\n", ["0", "1"]),
    ],
)
def test_a_job_without_data_reads_its_layout(dr, tmp_path, name, files, listed, expected):
    images, out = tmp_path / "images", tmp_path / "out"
    images.mkdir()
    for shade, file in enumerate(files):
        Image.new("L", (40, 40), 50 * shade).save(images / file)
    (tmp_path / "list.txt").write_text(listed)
    labels = ["--labels", tmp_path / "list.txt"] if listed else []
    dr("ingest", ROOT / "jobs" / f"{name}.yaml", "--source", images, *labels, "--out", out)
    assert labels_by_id(out) == dict(zip(files, expected, strict=False))
