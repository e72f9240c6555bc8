"""8-bit files: formats, orientation, transparency, geometry and damage."""

import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from dr_dask.errors import InputError
from dr_dask.sources.images import PixelRecipe, Unreadable, decode, dispatch, from_array, geometry, is_image
from tests.images.samples import gap, pixels, plainly, reason, saved, scene, tiff

pytestmark = pytest.mark.filterwarnings("ignore:::PIL.*")  # pytest undoes the package's own filter.

EXACT = {
    "png": ("PNG", {}),
    "bmp": ("BMP", {}),
    "pnm": ("PPM", {}),
    "tiff": ("TIFF", {}),
    "lzw tiff": ("TIFF", {"compression": "tiff_lzw"}),
    "big tiff": ("TIFF", {"big_tiff": True}),
    "lossless webp": ("WEBP", {"lossless": True}),
    "jp2": ("JPEG2000", {}),
    "j2k": ("JPEG2000", {"no_jp2": True}),
}
LOSSY = {
    "jpeg": ("JPEG", {"quality": 95}),
    "progressive jpeg": ("JPEG", {"quality": 95, "progressive": True}),
    "gif": ("GIF", {}),
    "webp": ("WEBP", {"quality": 95}),
    "avif": ("AVIF", {"quality": 95, "speed": 10}),
    "heic": ("HEIF", {"quality": 95}),
}
UNDO_TAG = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def file_of(name, image=None, **more):
    kind, options = (EXACT | LOSSY)[name]
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    return saved(image or scene(), kind, **options, **more)


def tagged(name, image, tag):
    """The file of a camera that was held another way round."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    return file_of(name, image.transpose(UNDO_TAG[tag]) if tag > 1 else image, exif=exif.tobytes())


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_every_format_gives_the_picture(name):
    content, allowed = file_of(name), 0 if name in EXACT else 2
    assert is_image("no-suffix", content[:132])
    assert gap(pixels(content), plainly(scene())) <= allowed
    assert gap(pixels(content, color=True, size=(24, 10)), plainly(scene(), "RGB", (24, 10))) <= allowed


def test_sun_raster():
    header = struct.pack(">8I", 0x59A66A95, 96, 64, 8, 96 * 64, 1, 0, 0)
    assert gap(pixels(header + scene().convert("L").tobytes()), plainly(scene())) == 0


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "jpeg"), ("L", "jpeg"), ("CMYK", "tiff"), ("P", "bmp")])
def test_other_colour_models(mode, name):
    image = scene(400, 300).convert(mode)
    assert gap(pixels(file_of(name, image), color=True), plainly(image, "RGB")) < 1


@pytest.mark.parametrize("size", [(500, 375), (333, 501), (1601, 1203), (145, 2000)])
def test_a_jpeg_decoded_at_reduced_scale_stays_in_register(size):
    noise = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    image = Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC)
    assert gap(pixels(file_of("jpeg", image)), plainly(image)) < 0.5


@pytest.mark.parametrize("name", ["png", "tiff", "lzw tiff", "lossless webp", "jpeg", "avif", "heic"])
def test_eight_orientations_give_one_row(name):
    image = scene(301, 203) if name == "jpeg" else scene(48, 32)
    for tag in range(1, 9):
        assert gap(pixels(tagged(name, image, tag)), plainly(image)) <= (0 if name in EXACT else 1.5), tag


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_a_large_picture_in_strips_equals_one_piece(resize, monkeypatch):
    files = [tagged("png", scene(), tag) for tag in range(1, 9)]
    whole = pixels(files[0], resize=resize)
    monkeypatch.setattr(geometry, "STRIP_PIXELS", 700)
    assert all(gap(pixels(content, resize=resize), whole) == 0 for content in files)


def test_a_damaged_exif_block_leaves_the_picture_as_stored():
    assert gap(pixels(file_of("jpeg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fjunk")), plainly(scene())) < 1


@pytest.mark.parametrize("size", [(32, 32), (40, 10), (10, 40)])
def test_crop_and_pad_match_pillow(size):
    grey, content = scene().convert("L"), file_of("png")
    assert gap(pixels(content, size=size, resize="crop"), ImageOps.fit(grey, size)) == 0
    assert gap(pixels(content, size=size, resize="pad"), ImageOps.pad(grey, size)) == 0


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 1)])
def test_slivers_are_read(size, resize):
    row = pixels(file_of("png", Image.new("L", size, 200)), resize=resize)
    assert (row.shape, row.max()) == ((32, 32), 200)


@pytest.mark.parametrize(
    ("name", "mode"), [("png", "RGBA"), ("png", "LA"), ("tiff", "RGBA"), ("lossless webp", "RGBA")]
)
def test_what_lies_beneath_transparency_has_no_effect(name, mode):
    def with_hole(beneath):
        image = scene().convert("RGBA")
        image.paste((*beneath, 0), (0, 0, 48, 64))
        return pixels(file_of(name, image.convert(mode), exact=True))

    assert gap(with_hole((255, 255, 0)), with_hole((0, 0, 0))) == 0
    assert (with_hole((0, 0, 0))[:, :12] == 128).all()


@pytest.mark.parametrize("name", ["png", "gif"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_palette_entry_shows(name, ink):
    image = Image.fromarray(np.eye(32, dtype=np.uint8)).convert("P")
    image.putpalette([ink] * 6)
    row = pixels(file_of(name, image, transparency=0, optimize=False))
    assert gap(row, np.where(np.eye(32), ink, 128)) == 0


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_transparent_grey_at_any_depth(bits):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIB4x", 8, 1, bits)
    white = [b"tRNS" + struct.pack(">H", 2**bits - 1), b"IDAT" + zlib.compress(b"\0" + b"\xff" * bits)]
    assert (pixels(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, *white, b"IEND"]))) == 128).all()


@pytest.mark.parametrize("name", ["tiff", "gif", "png", "lossless webp"])
def test_the_first_page_is_read_and_pages_are_counted(name):
    first, *others = (Image.new("RGB", (8, 8), (level,) * 3) for level in (30, 130, 230))
    decoded = decode(file_of(name, first, save_all=True, append_images=others), PixelRecipe())
    assert (decoded.pages, set(decoded.pixels.flat)) == (3, {30})


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_half_a_file_is_rejected(name):
    content = file_of(name)
    assert "damaged" in reason(content[: len(content) // 2])


@pytest.mark.parametrize("name", ["jpeg", "progressive jpeg", "png", "jp2"])
def test_an_unfinished_download_is_rejected_but_padding_is_not(name):
    content = file_of(name)
    assert "damaged" in reason(content[: len(content) * 2 // 3].ljust(len(content), b"\0"))
    assert gap(pixels(content + bytes(500)), pixels(content)) == 0


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(31, 17), (301, 203), (1001, 777)])
def test_a_jpegs_metadata_changes_no_pixel_wherever_it_lies(mode, size):
    content = file_of("jpeg", scene(*size).convert(mode))
    exif, scan = Image.Exif(), content.index(b"\xff\xda")

    def with_orientation(tag, at):
        exif[ExifTags.Base.Orientation] = tag
        block = exif.tobytes()
        return content[:at] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + content[at:]

    assert gap(pixels(with_orientation(1, 2)), pixels(content)) == 0
    assert gap(pixels(with_orientation(3, scan)), pixels(with_orientation(3, 2))) == 0
    assert gap(pixels(with_orientation(3, scan)), pixels(content)) > 1


def test_a_jpeg_is_judged_by_its_picture_and_not_by_its_end_mark():
    content, progressive = file_of("jpeg"), file_of("progressive jpeg")
    assert "truncated" in reason(content[: len(content) // 2] + b"\xff\xd9")
    assert "truncated" in reason(progressive[: progressive.rindex(b"\xff\xda")])
    for harmless in (content[:-2], content + b"a video follows", content[:-2] + b"stray" * 9 + content[-2:]):
        assert gap(pixels(harmless), pixels(content)) == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>404</html>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
    ],
)
def test_files_that_are_not_images(content, words):
    assert words in reason(content)


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_the_pixel_limit_is_exact(name):
    assert "--max-pixels" in reason(file_of(name), max_pixels=96 * 64 - 1)
    assert pixels(file_of(name), max_pixels=96 * 64).shape == (32, 32)


def declaring(kind, width, height):
    """A small file whose header claims this size."""
    content = bytearray(saved(scene(), kind))
    if kind == "PNG":
        struct.pack_into(">II", content, 16, width, height)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif kind == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, height, width)
    else:
        struct.pack_into(*{"GIF": ("<HH", content, 6), "BMP": ("<ii", content, 18)}[kind], width, height)
    return bytes(content)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP"])
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_picture_is_rejected_from_its_header(kind, side):
    assert "more than 100,000,000 pixels" in reason(declaring(kind, side, side))


def test_endless_strips_and_huge_tiles_are_rejected_from_the_header():
    assert "a side must be" in reason(declaring("PNG", 50_000_000, 1))
    assert "--max-pixels" in reason(tiff(np.zeros((8, 8), np.uint8), tile=(256, 256)), max_pixels=10_000)


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_a_damaged_header_gives_a_row_or_a_reason(name):
    content, random = file_of(name, scene(24, 16)), np.random.default_rng(0)
    for place, value in zip(random.integers(0, 200, 25), random.integers(0, 256, 25), strict=True):
        damaged = content[:place] + bytes([value]) + content[place + 1 :]
        try:
            assert pixels(damaged, max_pixels=100_000).shape == (32, 32)
        except Unreadable as reject:
            assert reject.reason == reason(damaged, max_pixels=100_000)


@pytest.mark.parametrize(
    ("module", "content", "extra"),
    [("pydicom", bytes(128) + b"DICM", "dicom"), ("pillow_heif", b"\0\0\0\x18ftypheic", "heic")],
)
def test_a_missing_extra_is_named(module, content, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    dispatch._prepare.cache_clear()
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        pixels(content)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA"])
def test_an_array_gives_the_row_of_its_file(mode):
    image = scene().convert(mode)
    assert gap(from_array(np.asarray(image), PixelRecipe()).pixels[..., 0], pixels(saved(image, "PNG"))) == 0
