"""Files of more than 8 bits a sample, and the range that they share."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from dr_dask.sources.images import PixelRecipe, Unreadable, decode, shared_range, to_bytes
from tests.images.samples import gap, pixels, plainly, ramp, reason, saved, scene, tiff

EVEN = ramp(255, float)


def pnm(values, most=65535):
    magic = b"P5" if values.ndim == 2 else b"P6"
    return b"%s %d %d %d\n" % (magic, *values.shape[1::-1], most) + values.astype(">u2").tobytes()


WRITERS = {
    "png": imagecodecs.png_encode,
    "jp2": imagecodecs.jpeg2k_encode,
    "pnm": pnm,
    "tiff": tiff,
    "big-endian tiled tiff": lambda values: tiff(values, byteorder=">", tile=(16, 16), compression="lzw"),
}


def alone(content, **recipe):
    """The row of a file that is a collection by itself."""
    decoded = decode(content, PixelRecipe(**recipe))
    return to_bytes(decoded.pixels, *shared_range(decoded.low, decoded.high)).squeeze()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("top", [65535, 4095])
def test_a_ramp_keeps_its_gradient_and_its_numbers(name, top):
    content = WRITERS[name](ramp(top, np.uint16))
    assert gap(alone(content), EVEN) < 0.3
    assert gap(pixels(content), ramp(top, np.uint16)) == 0


@pytest.mark.parametrize("name", WRITERS)
def test_colour_keeps_its_low_bits(name):
    content = WRITERS[name](np.asarray(scene(), np.uint16))
    assert gap(pixels(content, color=True), plainly(scene(), "RGB")) < 0.5
    assert gap(pixels(content), plainly(scene())) < 0.5


@pytest.mark.parametrize(
    "content",
    [
        tiff(ramp(1, np.float16)),
        tiff(ramp(1, np.float32)),
        tiff(ramp(1e-9, np.float64)),
        tiff(ramp(4e9, np.uint32)),
        tiff(ramp(3000, np.int16) - 1000),
        tiff(4095 - ramp(4095, np.uint16), photometric="miniswhite"),
        tiff(np.stack([ramp(4095, np.uint16)] * 3), photometric="rgb", planarconfig="separate"),
        pnm(ramp(1023, np.uint16), 1023),
        saved(Image.fromarray(ramp(1, np.float32)), "PPM"),
    ],
    ids=["half", "float", "double", "uint32", "signed", "white-is-zero", "planar", "10-bit-pgm", "pfm"],
)
def test_other_kinds_of_number(content):
    assert gap(alone(content), EVEN) < 0.3


def test_orientation_applies():
    upright = np.asarray(scene().convert("L"), np.uint16) * 200
    exif = Image.Exif()
    exif[274] = 6
    turned_png = saved(Image.fromarray(np.rot90(upright)), "PNG", exif=exif)
    turned_tiff = tiff(np.rot90(upright), extratags=[(274, "H", 1, 6)])
    assert (
        gap(pixels(turned_png), pixels(tiff(upright))) == gap(pixels(turned_tiff), pixels(tiff(upright))) == 0
    )


def test_what_lies_beneath_transparency_changes_neither_row_nor_range():
    def with_hole(beneath):
        values = np.dstack([ramp(4000, np.uint16) + 100, np.full((32, 32), 65535, np.uint16)])
        values[:10] = beneath, 0
        return decode(imagecodecs.png_encode(values), PixelRecipe())

    one, other = with_hole(0), with_hole(65535)
    assert gap(one.pixels, other.pixels) == 0
    assert (one.low, one.high) == (other.low, other.high) == (100, 4100)


def test_values_that_are_not_finite_count_as_the_darkest():
    values = ramp(1, np.float32)
    values[0, -3:] = np.nan, np.inf, -3.4e38
    row = alone(tiff(values))
    assert gap(row[1:], EVEN[1:]) < 0.3
    assert not row[0, -3:].any()
    assert "no finite value" in reason(tiff(np.full((4, 4), np.nan)))


@pytest.mark.parametrize("span", [(0, 65535), (500, 900), (-900, -500)])
def test_a_range_that_would_flatten_an_image_rejects_it(span):
    with pytest.raises(Unreadable, match="would flatten"):
        to_bytes(pixels(tiff(ramp(100, np.uint16))), *span)


@pytest.mark.parametrize("level", [0, 7, 65535])
def test_an_image_that_is_blank_is_kept(level):
    assert np.ptp(alone(tiff(np.full((8, 8), level, np.uint16)))) == 0


def test_padding_is_black_whatever_the_range():
    row = alone(tiff(ramp(1000, np.int16)[:16] - 2000), resize="pad")
    assert gap(row[8:24], EVEN[8:24]) < 0.3
    assert not row[:8].any() and not row[24:].any()


def test_a_stack_gives_its_first_page():
    stack = np.stack([ramp(top, np.uint16) for top in (1000, 2000)])
    decoded = decode(tiff(stack, photometric="minisblack"), PixelRecipe())
    assert (decoded.pages, decoded.high) == (2, 1000)


def test_what_is_no_picture_is_rejected():
    assert "complex" in reason(tiff(np.zeros((8, 8), np.complex64)))


@pytest.mark.parametrize("name", WRITERS)
def test_half_a_file_is_rejected(name):
    content = WRITERS[name](np.random.default_rng(0).integers(0, 65536, (32, 32), np.uint16))
    assert any(word in reason(content[: len(content) // 2]) for word in ("damaged", "truncated"))
