"""DICOM files, against the standard's formulas and pydicom's samples."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

from dr_dask.sources.images import PixelRecipe, Unreadable, decode, is_image, to_bytes
from tests.images.samples import gap, pixels, ramp, reason

pydicom = pytest.importorskip("pydicom")
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
STORED = ramp(4000, np.uint16)
CT = {"RescaleSlope": 0.5, "RescaleIntercept": -1000}


def dicom(values=STORED, kind="MONOCHROME2", compressed=None, **elements):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    file.set_pixel_data(values, kind, 8 if values.itemsize == 1 else 12)
    if compressed:
        file.file_meta.TransferSyntaxUID, frame = compressed
        file.PixelData = pydicom.encaps.encapsulate([frame])
    file.update(elements)
    content = io.BytesIO()
    file.save_as(content, enforce_file_format=True)
    return content.getvalue()


def sample(name):
    return (SAMPLES / f"{name}.dcm").read_bytes()


def test_values_are_in_the_scanner_s_units():
    assert gap(pixels(dicom(**CT)), STORED * 0.5 - 1000) == 0


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_first_window_applies_after_the_rescale(function):
    window = {"WindowCenter": [40, 600], "WindowWidth": [400, 90], "VOILUTFunction": function}
    position = (STORED * 0.5 - 1000 - 40) / 400
    shown = 1 / (1 + np.exp(-4 * position)) if function == "SIGMOID" else np.clip(position + 0.5, 0, 1)
    assert gap(pixels(dicom(**CT, **window)), 255 * shown) < 0.3
    assert gap(pixels(dicom(kind="MONOCHROME1", **CT, **window)), 255 - 255 * shown) < 0.3


def test_a_voi_table_applies():
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 12])
    table.add_new("LUTData", "OW", (np.arange(4096) ** 2 // 4095).astype("<u2").tobytes())
    assert gap(pixels(dicom(VOILUTSequence=[table])), 255 * (STORED / 4095) ** 2) < 0.3


def test_monochrome1_without_a_window_is_inverted():
    assert gap(pixels(dicom(4095 - STORED, "MONOCHROME1")), STORED) == 0
    assert gap(pixels(dicom(ramp(255, np.uint8), "MONOCHROME1")), 255 - ramp(255, np.uint8)) == 0


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_a_range_takes_the_place_of_the_window(kind):
    values = pixels(dicom(kind=kind, WindowCenter=40, WindowWidth=10, **CT), range=(0, 500))
    shown = np.clip((STORED * 0.5 - 1000) / 500, 0, 1)
    assert gap(to_bytes(values, 0, 500), 255 * (1 - shown if kind == "MONOCHROME1" else shown)) < 0.3


def test_a_window_that_shows_nothing_is_a_reject():
    assert "--range" in reason(dicom(WindowCenter=9000, WindowWidth=100))


def test_an_enhanced_file_gives_its_first_frame_with_its_own_rescale():
    rescale, group = pydicom.Dataset(), pydicom.Dataset()
    rescale.update(CT)
    group.PixelValueTransformationSequence = [rescale]
    frames = np.stack([STORED, STORED.T])
    decoded = decode(dicom(frames, SharedFunctionalGroupsSequence=[group]), PixelRecipe())
    assert decoded.pages == 2
    assert gap(decoded.pixels[..., 0], STORED * 0.5 - 1000) == 0


COMPRESSED = {
    "12-bit jpeg": (pydicom.uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(STORED, 100, bitspersample=12)),
    "lossless jpeg": (
        pydicom.uid.JPEGLosslessSV1,
        imagecodecs.jpeg8_encode(STORED, lossless=True, predictor=1, bitspersample=12),
    ),
    "jpeg-ls": (pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode(STORED)),
    "jpeg 2000": (pydicom.uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(STORED, codecformat="j2k")),
}


@pytest.mark.parametrize("name", COMPRESSED)
def test_compressed_frames(name):
    assert gap(pixels(dicom(compressed=COMPRESSED[name])), STORED) < 1
    assert "damaged" in reason(dicom(STORED[:4, :4], compressed=COMPRESSED[name]))


@pytest.mark.parametrize("name", COMPRESSED)
def test_a_damaged_frame_gives_a_row_or_a_reason(name):
    syntax, frame = COMPRESSED[name]
    for place in range(0, 60, 2):
        try:
            row = pixels(dicom(compressed=(syntax, frame[:place] + b"\x11" + frame[place + 1 :])))
            assert row.shape == (32, 32)
        except Unreadable as reject:
            assert "DICOM" in reject.reason


@pytest.mark.parametrize("coding", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless"])
def test_one_scan_in_every_lossless_coding(coding):
    assert gap(pixels(sample(f"MR_small_{coding}")), pixels(sample("MR_small"))) == 0


@pytest.mark.parametrize("coding", ["jpeg_gdcm", "jpeg_dcmtk", "dcmtk_+eb+cr", "gdcm_KY", "jls_lossy_line"])
def test_one_colour_chart_in_every_colour_space(coding):
    assert gap(pixels(sample(f"SC_rgb_{coding}"), color=True), pixels(sample("SC_rgb_rle"), color=True)) < 2


def test_files_without_a_whole_picture_are_rejected():
    assert "holds no image" in reason(sample("rtplan"))
    assert "damaged" in reason(sample("MR_truncated"))
    assert "--max-pixels" in reason(dicom(Rows=60_000, Columns=60_000))


def test_a_file_is_known_by_its_content_but_an_index_is_no_image():
    assert is_image("study/IM0001", dicom()[:132])
    assert not is_image("study/DICOMDIR", dicom()[:132])


def test_patients_are_told_apart_without_their_identifiers():
    def patient(**elements):
        return decode(dicom(**elements), PixelRecipe()).patient

    assert patient(PatientID="P-17", StudyInstanceUID="1.2") == patient(
        PatientID="P-17", StudyInstanceUID="1.3"
    )
    assert patient(PatientID="P-17") != patient(PatientID="P-18")
    assert "P-17" not in patient(PatientID="P-17")
    assert patient(PatientID="", StudyInstanceUID="1.2") != patient(PatientID="", StudyInstanceUID="1.3")
    assert patient() is None
