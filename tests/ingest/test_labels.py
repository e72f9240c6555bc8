"""Labels and groups, and the copies that would flatter the accuracy."""

import io

import numpy as np
import openpyxl
import pytest

from tests.ingest.making import named, noise, saved, write_folder
from tests.support import group, table


@pytest.fixture
def flat(tmp_path):
    return write_folder(tmp_path / "flat", named("x/a.png", "x/b.png", "y/c.png"))


def labels(folder, text, name="labels.csv"):
    return ["--labels", write_folder(folder.parent, {name: text}) / name]


def test_a_pattern(ingest, shared):
    stored = ingest(shared / "coil-100/originals", "--label-pattern", r"obj(\d+)__")
    assert stored.label_of["obj10__270.png"] == "10"
    assert stored.arrays["classes"].tolist() == ["1", "10", "100", "2"]


@pytest.mark.parametrize(
    "ids", ["y/c.png x/a.png x/b.png", "c.png a.png b.png", "c a b", r"C:\all\y\c.png ./x/a.jpg x/b"]
)
def test_a_label_file_matches_by_path_name_or_stem(ingest, flat, ids):
    lines = [
        f"{id},{label}" for id, label in zip([*ids.split(), "z.png"], ["03", "1", "1", "9"], strict=True)
    ]
    stored = ingest(flat, *labels(flat, "\n".join(["file,label", *lines])))
    assert stored.label_of == {"x/a.png": "1", "x/b.png": "1", "y/c.png": "03"}
    assert stored.counts["unmatched_labels"] == 1 and "have no image, such as 'z.png'" in stored.log


def test_a_pattern_gives_one_class_however_its_accents_are_stored(ingest, tmp_path):
    source = write_folder(tmp_path / "all", named("caf\u00e9_1.png", "cafe\u0301_2.png"))
    assert ingest(source, "--label-pattern", "(.+)_").labels == ["caf\u00e9"] * 2


def test_a_label_goes_to_the_file_with_its_extension(ingest, flat):
    write_folder(flat, named("x/a.bmp", "x/a.tif"))
    given = labels(flat, "file,label\na.png,p\nb.jpg,q\n")
    assert ingest(flat, *given, "--unlabeled", "skip").label_of == {"x/a.png": "p", "x/b.png": "q"}


def test_labels_of_another_folder_are_not_taken(ingest, flat):
    given = labels(flat, "file,label\nx/a.png,p\ny/a.png,q\ny/b.png,q\n")
    stored = ingest(flat / "x", *given, "--unlabeled", "skip")
    assert stored.label_of == {"a.png": "p"} and stored.counts["unmatched_labels"] == 2


def test_a_workbook_and_a_second_file(ingest, flat):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [("image", "class"), ("a.png", "p"), ("b.png", "q")]:
        book.active.append(row)
    book.save(content)
    both = [*labels(flat, content.getvalue(), "one.xlsx"), *labels(flat, "c.png r\n", "two.txt")]
    assert ingest(flat, *both).labels == ["p", "q", "r"]


def test_the_lists_of_mias_and_outex(ingest, shared):
    mias = ingest(shared / "mias/originals", "--labels", shared / "mias/Info.txt", "--label-column", 3)
    assert mias.label_of == {"mdb001.pgm": "CIRC", "mdb003.pgm": "NORM", "mdb005.pgm": "CIRC"}
    assert mias.counts["unmatched_labels"] == 319
    lists = [shared / f"outex-sample/000/{name}.txt" for name in ("train", "test")]
    known = dict(line.split() for file in lists for line in file.read_text().splitlines()[1:] if line.strip())
    outex = ingest(shared / "outex-sample/images", "--labels", lists[0], "--labels", lists[1], out="outex")
    assert outex.labels == [known[id] for id in outex.ids] and len(outex.ids) == 24


def test_labels_that_do_not_settle_every_image(refused, ingest, flat):
    assert "'x/a.png' has conflicting labels: 'p', 'q'" in refused(
        flat, *labels(flat, "file,label\na.png,p\na.png,q\nb.png,p\nc.png,q")
    )
    some = labels(flat, "file,label\na.png,p\nb.png,q\n")
    assert "1 of 3 images have no label, such as 'y/c.png'" in ingest(flat, *some, status=2)
    skipped = ingest(flat, *some, "--unlabeled", "skip")
    assert skipped.ids == ["x/a.png", "x/b.png"] and skipped.counts["unlabeled"] == 1
    write_folder(flat, named("y/a.png"))
    assert "matches 'x/a.png' and 'y/a.png'" in refused(flat, *some)
    assert "does not exist" in refused(flat, "--labels", flat / "absent.csv")


def test_images_need_no_labels(ingest, photos):
    assert ingest(photos / "cat").labels == [None] * 4


def test_groups_from_a_pattern_or_a_column(ingest, refused, photos, files):
    expected = [0, 1, 2, 3] * 3
    assert ingest(photos, "--group-pattern", r"(\d)\.png").arrays["group"].tolist() == expected
    lines = "".join(f"{id},{id[:3]},Smith{id[-5]}\n" for id in files)
    stored = ingest(photos, *labels(photos, f"file,label,who\n{lines}"), "--group-column", "who")
    assert stored.arrays["group"].tolist() == expected and stored.labels == [id[:3] for id in files]
    assert "matches no id" in refused(photos, "--group-pattern", "(patient)")
    assert "Give --labels" in refused(photos, "--group-column", "who")


def test_dicom_files_group_by_patient_and_no_identifier_is_written(ingest, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    for number in range(8):
        file = pydicom.Dataset()
        file.SOPClassUID, file.PatientID = pydicom.uid.CTImageStorage, f"SECRET-{number % 4}"
        file.PatientName = "SECRET^NAME"
        file.set_pixel_data(noise(str(number)).astype(np.uint16) * 9, "MONOCHROME2", 12)
        (folder := tmp_path / f"scans/{number // 4}").mkdir(parents=True, exist_ok=True)
        file.save_as(folder / f"IM{number}", enforce_file_format=True)
    stored = ingest(tmp_path / "scans", "--methods", "none", "--folds", 2, command="run")
    assert stored.arrays["group"].tolist() == [0, 1, 2, 3] * 2 and stored.recipe["dicom"]
    fold = group(stored.out, "results")["fold"][:]
    assert (fold[:4] == fold[4:]).all()
    assert not any(b"SECRET" in path.read_bytes() for path in stored.out.rglob("*") if path.is_file())
    assert "SECRET" not in stored.log


def test_identical_pictures_are_counted_whatever_their_format(ingest, photos, files):
    same = noise(ascii("cat/cat0.png"))
    write_folder(photos, {"cat/copy.bmp": saved(same, "BMP"), "dog/copy.tif": saved(same, "TIFF")})
    write_folder(photos, {"eel/copy.png": files["eel/eel0.png"]})
    stored = ingest(photos)
    assert (stored.counts["duplicates"], stored.counts["conflicting_duplicates"]) == (5, 3)
    assert len(set(stored.arrays["row_hash"].tolist())) == 12


@pytest.mark.slow
@pytest.mark.parametrize("options, low, high", [([], 0, 15), (["--no-group-duplicates"], 85, 100)])
def test_copies_do_not_flatter_by_default(ingest, tmp_path, options, low, high):
    classes = np.random.default_rng(0).integers(0, 10, 500)
    pictures = [saved(noise(str(number), 8)) for number in range(500)]
    files = {f"{classes[n]}/{n}{copy}.png": pictures[n] for n in range(500) for copy in "ab"}
    source = write_folder(tmp_path / "twice", files)
    stored = ingest(source, "--methods", "none", "--size", 8, *options, command="run")
    assert low <= float(table(stored.out / "accuracy.csv")[0]["accuracy"]) <= high
    assert stored.counts["duplicates"] == 1000


@pytest.mark.parametrize(
    ("column", "options", "groups"),
    [
        ("site", ["--group-column", "site"], ": 'north', 'south'"),
        ("site", ["--group-column", "3"], ": 'north', 'south'"),
        ("lesion_id", [], ": 'north', 'south'"),
        ("site", ["--group-column", "site", "--anonymous"], ""),
        ("patient_id", [], ""),
        ("PatientName", ["--group-column", "3"], ""),
    ],
)
def test_conflicting_groups_are_named_unless_private(refused, flat, column, options, groups):
    text = f"file,label,{column}\na.png,p,north\na.png,p,south\nb.png,q,north\nc.png,q,west"
    message = refused(flat, *labels(flat, text), "--id-column", "file", *options)
    assert f"'x/a.png' has conflicting groups{groups}. Keep one" in message
