"""Compressed DICOM frames through imagecodecs, as a decoding plugin of pydicom.

Of pydicom's own plugins, GDCM aborts the process on a damaged frame, and Pillow reads no lossless JPEG.
"""

from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import pixels, uid
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "dr-dask"
SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def first_frame(file: pydicom.Dataset) -> np.ndarray:
    """(height, width) or (height, width, 3), in the stored numbers; colour is RGB."""
    plugin = PLUGIN if is_available(file.file_meta.TransferSyntaxUID) else ""
    return pixels.pixel_array(file, index=0, decoding_plugin=plugin)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(content: bytes, runner: DecodeRunner) -> bytes:
    # A frame has a header of its own. Given this buffer, it cannot ask for more than the file declared.
    room: Any = bytearray(int(runner.frame_length(unit="bytes")))
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(content, out=room)
    elif runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        frame = imagecodecs.jpeg2k_decode(content, planar=False, out=room)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        as_stored = "RGB" if runner.samples_per_pixel == 3 else "GRAY"  # pydicom converts the colours.
        frame = imagecodecs.jpeg8_decode(content, colorspace=as_stored, outcolorspace=as_stored, out=room)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return frame.tobytes()


for _syntax in SYNTAXES:
    with suppress(NotImplementedError):  # pydicom names a few that it does not read.
        pixels.get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
