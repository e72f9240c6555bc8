"""What `dr-dask ingest` stores for collections of awkward images."""

import shutil

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.images.samples import gap, plainly, ramp, saved, scene, tiff
from tests.support import group, record, table

UNUSUAL_RANGE = ("10ct_32bit_128.tiff", "12in16bit.tif", "16bit.*", "i_trns.png")


@pytest.fixture
def ingest(dr, tmp_path):
    """Ingests files given by name and content. Returns rows and reasons, both by name."""

    def run(files, *options):
        for folder in ("in", "out"):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
        for number, (name, content) in enumerate(files.items()):
            (tmp_path / "in" / str(number % 2)).mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / str(number % 2) / name).write_bytes(content)
        dr("ingest", tmp_path / "in", "--out", tmp_path / "out", "--max-rejects", "100%", *options)
        data, rejected = group(tmp_path / "out", "data"), table(tmp_path / "out" / "rejected.csv")
        rows = {id[2:]: row for id, row in zip(data["id"][:], data["features"][:], strict=True)}
        return rows, {reject["id"][2:]: reject["reason"] for reject in rejected}

    return run


def as_seen(path):
    """The oracle: Pillow's upright picture on grey. None for deep grey, which it cannot convert."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode == "L" and "transparency" in image.info:  # Below 8 bits, libpng is right and Pillow is not.
        image = Image.fromarray(imagecodecs.png_decode(path.read_bytes()))
    if image.mode[0] in "IF":
        return None
    layer = (image.convert("RGB") if image.mode == "LAB" else image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", layer.size, "grey"), layer)


def assert_like_originals(rows, paths):
    assert set(rows) == {path.name for path in paths}
    for path in paths:
        if seen := as_seen(path):
            expected = plainly(seen).ravel()
        else:
            with Image.open(path) as deep:
                values = np.asarray(deep, np.float32)
                values = np.where(values == deep.info.get("transparency"), values.max() / 2, values)
            expected = plainly(Image.fromarray(values), "F").ravel()
        if not seen or "16" in path.name:  # These are stretched to the collection's range.
            assert np.corrcoef(rows[path.name], expected)[0, 1] > 0.95, path.name
        else:
            assert gap(rows[path.name], expected) < 1, path.name


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


def test_every_kind_of_png(ingest, shared):
    paths = sorted((shared / "pngsuite").glob("*.png"))
    rows, rejects = ingest(contents(paths))
    assert (len(rows), rejects) == (161, {})
    assert_like_originals(rows, paths)


def test_every_variant(ingest, shared):
    folder = shared / "image-variants"
    apart = [sorted(folder.glob(pattern)) for pattern in UNUSUAL_RANGE]
    usual = set(folder.glob("*.*")).difference(*apart) | set((shared / "exif-orientation").glob("*.jpg"))
    for paths in [sorted(usual), *apart]:
        rows, rejects = ingest(contents(paths))
        assert not rejects
        assert_like_originals(rows, paths)


def test_deep_images_share_one_range(ingest, tmp_path):
    files = {"dim.tif": tiff(ramp(2000, np.uint16)), "bright.tif": tiff(ramp(2000, np.uint16) + 2000)}
    rows, _ = ingest(files | {"plain.png": saved(scene(), "PNG")})
    assert gap(rows["dim.tif"], ramp(127.5, float).ravel()) < 0.5
    assert gap(rows["bright.tif"], ramp(127.5, float).ravel() + 127.5) < 0.5
    assert gap(rows["plain.png"], plainly(scene()).ravel()) == 0
    assert group(tmp_path / "out", "data").attrs["recipe"]["range"] == [0, 4000]

    rows, rejects = ingest(files, "--range", "0,2000")
    assert gap(rows["dim.tif"], ramp(255, float).ravel()) < 0.5
    assert "would flatten" in rejects["bright.tif"]


def test_bad_files_are_rejected_by_name_and_misnamed_ones_are_read(ingest, tmp_path):
    jpeg, pages = saved(scene(), "JPEG"), saved(scene(), "TIFF", save_all=True, append_images=[scene()])
    bad = {"half.jpg": jpeg[: len(jpeg) // 2], "empty.jpg": b"", "page.jpg": b"<html>Not found</html>"}
    bad["large.png"] = saved(scene(200, 200), "PNG")
    good = {"png.jpg": saved(scene(), "PNG"), "pages.tif": pages}
    rows, rejects = ingest(
        bad | good, "--max-pixels", 10_000, "--color", "--size", "12x8", "--resize", "crop"
    )
    assert set(rejects) == set(bad)
    assert all(gap(rows[name], plainly(scene(), "RGB", (12, 8)).ravel()) == 0 for name in good)
    assert record(tmp_path / "out")["counts"]["multi_page"] == 1
