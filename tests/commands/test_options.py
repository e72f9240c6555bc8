import json

import pytest

from dr_dask.errors import InputError
from dr_dask.options.commands import make_job
from tests import oracle
from tests.support import command, group, record


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "nowhere"),
        (["empty"], "empty"),
        (["single"], "class"),
        (["photos", "--flods", "3"], "--folds"),
        (["photos", "--folds", "1"], "--folds"),
        (["photos", "--methods", "pca,tsne"], "'lda'"),
        (["photos", "--dims", "5,many"], "'many' is not"),
        (["photos", "--label-pattern", "(a"], "not a regular expression"),
        (["photos", "--memory-limit", "lots"], "--memory-limit"),
        (["photos", "--missing", "mean"], "--missing is for tables"),
        (["photos", "--dims", "few", "--dims", "5"], "'few' is not"),
        (["absent.yaml"], "absent.yaml"),
        ([], "SOURCE"),
        ([f"{number}.zip" for number in range(500)], "'1.zip' and 498 more. Put quotes round a glob"),
        (["photos", "--dims", "5", "10"], "commas in a list"),
        (["photos", "--labels", ""], "--labels is empty"),
        ([""], "--source is empty"),
    ],
)
def test_a_mistake_gets_a_short_message(dr, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    oracle.photos(tmp_path / "single", 4, ["cat"])
    oracle.photos(tmp_path / "photos", 6)
    message = dr("run", *arguments, "--out", "out", status=2).stderr
    assert words in message and "Traceback" not in message and len(message) < 600
    assert not (tmp_path / "out").exists()


def test_the_process_exits_with_2_without_out(tmp_path):
    assert "--out" in command("run", tmp_path, status=2).stderr


def test_a_job_file_has_paths_of_its_own_and_yields_to_flags(dr, tmp_path):
    oracle.photos(tmp_path / "photos", 12)
    other = oracle.photos(tmp_path / "other", 15)
    (tmp_path / "jobs").mkdir()
    job = tmp_path / "jobs/x.yaml"
    job.write_text("source: ../photos\nout: ../out\nmethods: [pca]\ndims: 2,3\nfolds: 3\nsize: 8\n")
    dr("run", job)
    assert record(tmp_path / "out")["counts"]["rows"] == 12
    run = json.loads(dr("run", job, "--source", other, "--folds", 5, "--json").stdout)
    assert (run["counts"]["rows"], run["job"]["folds"], run["job"]["dims"]) == (15, 5, [2, 3])
    assert json.loads(dr("ingest", job, "--json").stdout)["counts"]["features"] == 64


def loaded(tmp_path, content, **flags):
    (tmp_path / "job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_job("run", tmp_path / "job.yaml", flags)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffsource: a\r\nlabel_column: no\r\nna_values: 010\r\ngroup_duplicates: no\r\ndims: [5, 95%]",
        "source: a\nlabel-column: 'no'\nna-values: [010]\nno_group_duplicates: yes\ndims: 5, 95 %\nseed:",
        "Source: ./a/\nlabel_column: no\nna_values: '010'\ngroup_duplicates: off\ndims:\n- 95%\n- 5".encode(
            "utf-16"
        ),
    ],
)
def test_job_files_as_people_type_them(tmp_path, content):
    job = loaded(tmp_path, content)
    assert (job.source, job.label_column, job.na_values) == (str(tmp_path / "a"), "no", ("010",))
    assert (job.group_duplicates, job.dims, job.seed) == (False, (5, "95%"), 0)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("label_patern: x", "Did you mean 'label_pattern'"),
        ("folds: 3\nfolds: 4", "twice"),
        ("folds: many", "Bad folds 'many' in"),
        ('label_pattern: "obj(\\d+)"', "single quotes"),
        ("", "holds no options"),
        ("source: {a: b}", "Bad source"),
        ("group_column: a\ngroup_pattern: (a)", "exclude each other"),
    ],
)
def test_a_bad_job_file_is_explained(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        loaded(tmp_path, content)


def test_a_flag_displaces_its_rival_in_the_file(tmp_path):
    assert loaded(tmp_path, "label_pattern: (a)", labels="a.csv").label_pattern is None


def test_a_choice_may_be_in_capitals():
    job = make_job("reduce", "a", {"method": "PCA", "scaling": "MinMax", "export": "CSV"})
    assert (job.method, job.scaling, job.export) == ("pca", "minmax", "csv")


def test_a_job_file_in_a_linked_folder_has_its_real_parent(tmp_path):
    (tmp_path / "project/jobs").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "project/jobs")
    assert loaded(tmp_path / "link", "source: ../photos").source == str(tmp_path / "project/photos")


def test_a_stored_model_ignores_a_job_files_sweep(tmp_path):
    loaded(tmp_path, "dims: [5, 10]")
    assert make_job("predict", tmp_path / "job.yaml", {}).dims is None
    assert make_job("reduce", tmp_path / "job.yaml", {"model": "a"}).dims is None


def test_repeated_lists_of_columns_and_codes_add_up(dr, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c,class\n5,7,1.5,x\n6,2,99,y\n5,1,-9,x\n3,3,2.5,y\n")
    lists = ["--ignore-columns", "a", "--ignore-columns", "b", "--na-values", "99", "--na-values", "-9"]
    done = dr("ingest", tmp_path / "t.csv", "--out", tmp_path / "out", "--missing", "drop", *lists)
    assert group(tmp_path / "out", "data")["features"][:].tolist() == [[1.5], [2.5]]
    assert "2 classes" in done.stdout
