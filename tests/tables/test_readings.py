"""One reasonable reading is taken. With several the run stops, and the flag that it names settles them."""

import numpy as np
import pandas as pd
import pytest

from dr_dask.errors import InputError
from dr_dask.options.job import Job
from dr_dask.sources.labels.path_lists import is_path_list
from dr_dask.sources.tables import TableLayout
from dr_dask.store.location import Location
from tests.tables.samples import HEADER, LABELS, ROWS, VALUES, as_text, labelled, read, refusal, save

N = 36
IMAGES = [f"{row:03}.jpg" for row in range(N)]
PETS = [["cat", "dog", "fox"][row % 3] for row in range(N)]
EXPECTED = list(zip(IMAGES, PETS, strict=True))
VECTORS = np.random.default_rng(0).normal(size=(N, 16)).astype("float32")


def listed(tmp_path, top, line, name="labels.txt"):
    lines = (
        line.format(i=i, image=IMAGES[i], pet=PETS[i], a=i % 2, b=60 + i % 4, r=7 * i % N) for i in range(N)
    )
    return save(tmp_path / name, top + "\n".join(lines))


def by_image(records):
    return [(record.id.removesuffix(".jpg") + ".jpg", record.label) for record in records]


@pytest.mark.parametrize(
    ("top", "line", "options"),
    [
        ("36\nYoung Kind Male \n", "{image} {a}  {pet} {b}", {"label_column": "Kind"}),
        ("36\nKind\n", "{image} {pet}", {"label_column": "Kind"}),
        ("kind,age\n", "{image},{pet},{b}", {"label_column": "kind"}),
        ("kind,age,\n", "{image},{pet},{b}", {"label_column": "kind"}),
        ("file,label\n", "{image},{pet},{b}", {}),
        (",scan,finding\n", "{i},{image},{pet}", {}),
        ("# made in May\n# by the lab, twice\n" * 15 + "scan,finding\n", "{image},{pet}", {}),
        ("# notes\n# scan age finding\n", "{image} {b} {pet}", {"label_column": "finding"}),
        ("Exported,2024-03-01\n\nscan,finding\n", "{image},{pet}", {}),
        ("0,1\n", "{image},{pet}", {}),
        ("file,finding,xmin,ymin,width,height\n", "{image},{pet},{a},{b},{b},{b}", {}),
        ("file,finding,caption,score,source\n", "{image},{pet},pet number {i},0.{b},web", {}),
        ("id,finding,photo\n", "x{i},{pet},{i:03}", {}),
        ("link,code,finding\n", "web/p{i}.jpg,{i:03},{pet}", {}),
        ("id,y\n", "{i:03},{pet}", {}),
        ("", "{pet} {image}", {}),
        ("", "{r}\t{pet}\t{image}", {}),
    ],
)
def test_a_label_file_with_one_reading(tmp_path, top, line, options):
    assert by_image(labelled(listed(tmp_path, top, line), IMAGES, **options)) == EXPECTED


@pytest.mark.parametrize(
    ("top", "line", "shown", "column"),
    [
        ("", "{image}\t{pet}\t{a}\t63\t{b}", "2: 'cat', 'dog', 'fox'", 2),
        ("image_id,dx,sex,site\n", "{i:03},{pet},s{a},p{b}", "'dx': 'cat', 'dog', 'fox'", "dx"),
        ("file,class,category\n", "{image},{pet},c{a}", "'category': 'c0', 'c1'", "class"),
        ("file,breed_id,weather\n", "{image},{pet},w{a}", "'breed_id': 'cat'", "breed_id"),
    ],
)
def test_a_label_file_with_several(tmp_path, top, line, shown, column):
    path = listed(tmp_path, top, line)
    with pytest.raises(InputError, match=f"(?s)--label-column.*{shown}"):
        labelled(path, IMAGES)
    assert by_image(labelled(path, IMAGES, label_column=column)) == EXPECTED


@pytest.mark.parametrize(
    ("top", "line"), [("file,text\n", "{image},pet {i}"), ("file,width\n", "{image},{b}")]
)
def test_captions_and_sizes_are_no_labels(tmp_path, top, line):
    with pytest.raises(InputError, match="none looks like classes"):
        labelled(listed(tmp_path, top, line), IMAGES)


def test_two_columns_that_match_the_images_differently(tmp_path):
    path, images = listed(tmp_path, "", "{i},{r},{pet}"), [f"{row}.png" for row in range(N)]
    with pytest.raises(InputError, match="--id-column"):
        labelled(path, images)
    assert labelled(path, images, id_column=2)[1][:2] == ("7", "dog")
    assert labelled(listed(tmp_path, ",photo,kind\n", "{i},{r},{pet}"), images)[1][:2] == ("7", "dog")


def test_a_question_mark_is_no_label(tmp_path):
    assert read(save(tmp_path / "t.csv", [HEADER, [*ROWS[0][:-1], "?"], *ROWS[1:]])).labels == [
        "",
        *LABELS[1:],
    ]
    assert labelled(save(tmp_path / "l.csv", "a.png,?\nb.png,x\nc.png,y\n"))[0].label == ""


@pytest.mark.parametrize("first", [[1, 2, 3, 4, 5], [0, 1, 2, 3, 4], list(range(1, 13))])
def test_a_first_row_that_counts_may_be_data(tmp_path, first):
    answers = np.vstack(
        [first, np.random.default_rng(0).integers(min(first), max(first) + 1, (60, len(first)))]
    )
    path = save(tmp_path / "survey.csv", answers.tolist())
    assert "--header or --no-header" in refusal(path)
    np.testing.assert_array_equal(read(path, header=False).features, answers[:, :-1])
    np.testing.assert_array_equal(read(path, header=True).features, answers[1:, :-1])


@pytest.mark.parametrize("index", [True, False])
def test_a_dataframes_own_numbers_are_a_header(tmp_path, index):
    pd.DataFrame(np.c_[VALUES, np.arange(24) % 2]).to_csv(tmp_path / "t.csv", index=index)
    np.testing.assert_array_equal(read(tmp_path / "t.csv").features, VALUES)


@pytest.mark.parametrize("first", ["1.5,2.5,target", "7,3,owl"])
def test_a_first_row_with_a_class_of_its_own_is_not_lost(tmp_path, first):
    path = listed(tmp_path, first + "\n", "{a},{b}.5,{pet}")
    assert "--header or --no-header" in refusal(path)
    assert read(path, header=False).labels[1:] == PETS


def test_a_series_saved_by_pandas(tmp_path):
    pd.Series(PETS).to_csv(tmp_path / "labels.csv")
    assert [record.label for record in labelled(tmp_path / "labels.csv")] == PETS


def test_a_header_in_a_comment(tmp_path):
    np.savetxt(tmp_path / "t.txt", np.c_[np.arange(24) % 2, VALUES], "%.10g", header="May\nkind a b c d")
    np.testing.assert_array_equal(read(tmp_path / "t.txt", label_column="kind").features, VALUES)


def test_a_header_that_lacks_its_last_name_is_not_shifted(tmp_path):
    found = read(save(tmp_path / "t.csv", [HEADER[1:-1], *(row[1:] for row in ROWS)]))
    assert (found.features.tolist(), found.labels) == (VALUES.tolist(), LABELS)


def test_the_delimiter_and_the_decimal_mark(tmp_path):
    assert (
        read(save(tmp_path / "t.txt", as_text([HEADER, *ROWS], delimiter="~")), delimiter="~").labels
        == LABELS
    )
    path = save(tmp_path / "t.csv", "a;b;class\n1.234;7;x\n950;3;y\n2.500;9;x\n")
    assert "--decimal" in refusal(path)
    assert read(path, decimal=",").features[:, 0].tolist() == [1234, 950, 2500]
    assert read(path, decimal=".").features[:, 0].tolist() == [1.234, 950, 2.5]


@pytest.mark.parametrize("form", ["parquet", "csv", "columns"])
def test_embeddings_beside_paths_are_the_features(tmp_path, form):
    (tmp_path / IMAGES[0]).touch()
    frame = pd.DataFrame(
        {"caption": [f"pet {row}" for row in range(N)], "path": IMAGES, "kind": PETS, "width": 32}
    )
    path = tmp_path / ("t.parquet" if form == "parquet" else "t.csv")
    if form == "columns":
        frame = pd.DataFrame(VECTORS.astype(float)).add_prefix("x").join(frame[["path", "kind"]])
    else:
        frame["embedding"] = VECTORS.tolist()
    (frame.to_parquet if form == "parquet" else frame.to_csv)(path, index=False)
    assert not is_path_list(Location.of(path), Job())
    found = read(path)
    np.testing.assert_array_equal(found.features, VECTORS)
    assert list(zip(found.ids, found.labels, strict=True)) == EXPECTED


@pytest.mark.parametrize("other", [list(VECTORS[:, :8]), VECTORS[:, 0]])
def test_an_embedding_beside_other_numbers(tmp_path, other):
    pd.DataFrame({"image": list(VECTORS), "more": other, "label": PETS}).to_parquet(tmp_path / "t.parquet")
    assert "--feature-column (several, with commas):\n  'image': 16 numbers" in refusal(
        tmp_path / "t.parquet"
    )
    np.testing.assert_array_equal(read(tmp_path / "t.parquet", feature_column="image").features, VECTORS)
    both = read(tmp_path / "t.parquet", feature_column="image,more").features
    np.testing.assert_array_equal(both, np.c_[VECTORS, other])


@pytest.mark.parametrize(
    ("top", "line", "is_list"),
    [
        ("path,x0,x1,x2,y\n", "{image},0.{r},0.{b},1.{i},{pet}", False),
        ("path,x,y,w,h,kind\n", "{image},0.{r},0.{b},0.{i},0.5,{pet}", True),
        ("path,label" + ",bit" * 12 + "\n", "{image},{pet}" + ",{a}" * 12, False),
    ],
)
def test_numbers_beside_images_are_their_features_or_their_boxes(tmp_path, top, line, is_list):
    (tmp_path / IMAGES[0]).touch()
    assert is_path_list(Location.of(listed(tmp_path, top, line)), Job()) == is_list


def test_a_layout_of_the_first_release_makes_the_same_rows(tmp_path):
    stored = {
        "columns": HEADER,
        "features": [1, 2, 3, 4],
        "label_at": 5,
        "id_at": 0,
        "group_at": None,
        "named": True,
        "label_guessed": False,
        "seek_row_numbers": True,
        "transposed": False,
        "ignored": [],
        "missing": "error",
        "na_values": [],
        "estimated_rows": 24,
        "estimated_classes": 3,
        "worker_bytes": 40000000,
    }
    path = save(tmp_path / "t.csv", [row[::-1] for row in [HEADER, *ROWS]])
    np.testing.assert_array_equal(read(path, TableLayout.from_json(stored)).features, VALUES)
