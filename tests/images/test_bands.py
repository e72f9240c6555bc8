"""Images whose channels are measurements of their own."""

import numpy as np
import pytest
from PIL import Image

from dr_dask.sources.images import PixelRecipe, Unreadable, count_bands, decode, from_array
from tests.images.samples import saved, scene, tiff
from tests.support import group, table


def bands(count, dtype=np.uint16):
    return np.random.default_rng(count).integers(0, 250, (32, 32, count)).astype(dtype)


def planes(values):
    return np.moveaxis(values, 2, 0)


def among_others(values):
    """(time, channel, depth, y, x), with these values first."""
    stack = np.ones((2, values.shape[2], 3, 32, 32), values.dtype)
    stack[0, :, 0] = planes(values)
    return stack


GREY = {"photometric": "minisblack"}
WRITERS = {
    "imagej": lambda v: tiff(planes(v), imagej=True, metadata={"axes": "CYX"}),
    "hyperstack": lambda v: tiff(among_others(v).swapaxes(1, 2), imagej=True, metadata={"axes": "TZCYX"}),
    "ome": lambda v: tiff(among_others(v), ome=True, metadata={"axes": "TCZYX"}, **GREY),
    "shaped": lambda v: tiff(planes(v), metadata={"axes": "CYX"}, **GREY),
    "samples": lambda v: tiff(v, planarconfig="contig", **GREY),
    "planar": lambda v: tiff(planes(v), planarconfig="separate", compression="zlib", **GREY),
}


def test_bands_that_tifffile_saves_by_default_are_kept():
    values = bands(13)
    assert count_bands(tiff(values)) == 13
    assert (decode(tiff(values), PixelRecipe(color=True, bands=13)).pixels == values).all()


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("count", "dtype"), [(2, "u1"), (3, "u2"), (4, "u2"), (13, "f4")])
def test_color_keeps_every_band_and_grey_is_their_mean(writer, count, dtype):
    values = bands(count, dtype)
    content = WRITERS[writer](values)
    assert count_bands(content) == count
    kept = decode(content, PixelRecipe(color=True, bands=count))
    assert (kept.pixels == values).all() and (kept.low is None) == (dtype == "u1")
    grey = decode(content, PixelRecipe()).pixels[..., 0]
    np.testing.assert_allclose(grey, values.mean(axis=2), atol=0.5 if dtype == "u1" else 1e-4)
    with pytest.raises(Unreadable):
        decode(content[: len(content) // 2], PixelRecipe())


def test_an_array_has_bands_too():
    values = bands(6)
    assert (from_array(values, PixelRecipe(color=True, bands=6)).pixels == values).all()
    np.testing.assert_allclose(
        from_array(values[..., :4], PixelRecipe()).pixels[..., 0], values[..., :4].mean(2)
    )


def test_a_stored_recipe_without_bands_keeps_the_first_page():
    stored = {name: value for name, value in PixelRecipe(color=True).to_json().items() if name != "bands"}
    pixels = decode(WRITERS["imagej"](bands(3)), PixelRecipe.from_json(stored)).pixels
    assert (pixels == bands(3)[..., :1]).all()


def test_a_collection_keeps_the_bands_that_its_images_have(dr, tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    folder.mkdir()
    for number in range(3):
        (folder / f"{number}.tif").write_bytes(WRITERS["samples"](bands(5) + number))
    Image.fromarray(bands(3, np.uint8)).save(folder / "0-odd.tif")
    (folder / "photo.png").write_bytes(saved(scene(), "PNG"))
    dr("ingest", folder, "--out", out, "--color", "--range", "0,255", "--max-rejects", 2)
    assert (group(out, "data")["features"][:] == [bands(5).ravel() + number for number in range(3)]).all()
    assert all("3 bands, not 5" in reject["reason"] for reject in table(out / "rejected.csv"))
    dr("ingest", folder, "--out", out, "--range", "0,255")
    assert group(out, "data")["features"].shape == (5, 1024)
