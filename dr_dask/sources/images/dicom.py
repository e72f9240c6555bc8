"""DICOM: the first frame, rescaled, windowed and the right way round, and whose it is."""

import hashlib
import io
import logging
import re
import warnings
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels

from dr_dask.sources.images.deep import Samples, deep_pixels, mirror_point
from dr_dask.sources.images.dicom_codecs import first_frame
from dr_dask.sources.images.levels import FEWEST_LEVELS
from dr_dask.sources.images.plain import plain_pixels
from dr_dask.sources.images.recipe import Decoded, PixelRecipe, Unreadable

# Its complaints quote the values of elements, patients' names among them.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
logging.getLogger("pydicom").disabled = True

_NOBODY = re.compile(r"(anon(ymous|ymi[sz]ed)?|de-?identified|removed|unknown|none|patient|[ ^_])*", re.I)


def decode_dicom(content: bytes, recipe: PixelRecipe) -> Decoded:
    file = pydicom.dcmread(io.BytesIO(content), force=True)
    if not any(name in file for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("a DICOM file that holds no image")
    recipe.admit(file.Columns, file.Rows)
    if "TransferSyntaxUID" not in file.file_meta:
        file.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    frame = first_frame(file)
    decoded = (_grey if "MONOCHROME" in file.PhotometricInterpretation else _color)(frame, file, recipe)
    return decoded._replace(pages=int(file.get("NumberOfFrames") or 1), dicom=True, patient=_patient(file))


def _patient(file: pydicom.Dataset) -> str | None:
    """Where anonymizing has left nobody's id and name, a study is still one patient's."""
    for name in ("PatientID", "PatientName", "StudyInstanceUID"):
        if not _NOBODY.fullmatch(value := str(file.get(name) or "").strip(" ^")):
            return hashlib.blake2b(f"{name}={value}".encode(), digest_size=8).hexdigest()
    return None


def _color(frame: np.ndarray, file: pydicom.Dataset, recipe: PixelRecipe) -> Decoded:
    if file.PhotometricInterpretation == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, file)
        frame = (frame >> 8 if frame.max() > 255 else frame).astype(np.uint8)
    if frame.dtype == np.uint8:
        return Decoded(plain_pixels(Image.fromarray(frame), recipe))
    return deep_pixels(Samples(frame), recipe)


def _grey(frame: np.ndarray, file: pydicom.Dataset, recipe: PixelRecipe) -> Decoded:
    negative = file.PhotometricInterpretation == "MONOCHROME1"
    frame, slope, intercept, limits = _modality(frame, file)
    view = _functional_group(file, "FrameVOILUTSequence")
    if not recipe.range and (view.get("VOILUTSequence") or _first(view, "WindowWidth")):
        shown = _windowed(frame * np.float32(slope) + np.float32(intercept), view)
        if 255 * np.ptp(np.clip(shown, 0, 1)) < FEWEST_LEVELS and frame.min() < frame.max():
            raise Unreadable("its window would flatten its values; give --range in place of the windows")
    elif frame.dtype == np.uint8 and (slope, intercept) == (1, 0):
        shown = frame / np.float32(limits[1])
    else:
        if negative:
            slope, intercept = -slope, mirror_point(recipe, *limits) - intercept
        return deep_pixels(Samples(frame[..., None], slope=slope, intercept=intercept), recipe)
    levels = np.rint(255 * np.clip(1 - shown if negative else shown, 0, 1)).astype(np.uint8)
    return Decoded(plain_pixels(Image.fromarray(levels), recipe))


def _modality(frame: np.ndarray, file: pydicom.Dataset) -> tuple[np.ndarray, float, float, list[float]]:
    """Values, the slope and intercept that give the scanner's units, and the limits in those units."""
    if file.get("ModalityLUTSequence"):
        most = 2 ** file.ModalityLUTSequence[0].LUTDescriptor[2] - 1
        return pixels.apply_modality_lut(frame, file), 1, 0, [0, most]
    rescale = _functional_group(file, "PixelValueTransformationSequence")
    slope, intercept = _first(rescale, "RescaleSlope") or 1, _first(rescale, "RescaleIntercept")
    count = 2 ** file.get("BitsStored", 1)
    least = -count // 2 if file.get("PixelRepresentation") else 0
    return frame, slope, intercept, [value * slope + intercept for value in (least, least + count - 1)]


def _windowed(values: np.ndarray, view: pydicom.Dataset) -> np.ndarray:
    """Black at 0 and white at 1, by the standard's section C.11.2. pydicom leaves that scale open."""
    if view.get("VOILUTSequence"):
        table = pydicom.Dataset()
        table.VOILUTSequence, table.PixelRepresentation = view.VOILUTSequence, 0
        table.set_original_encoding(False, True)
        most = 2 ** view.VOILUTSequence[0].LUTDescriptor[2] - 1
        return pixels.apply_voi(np.rint(values).astype(np.int32), table) / np.float32(most)
    center, width = _first(view, "WindowCenter"), _first(view, "WindowWidth")
    function = view.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + 0.5 * np.tanh(2 * (values - center) / width)
    if function == "LINEAR_EXACT" or width <= 1:
        return (values - center) / width + 0.5
    return (values - (center - 0.5)) / (width - 1) + 0.5


def _functional_group(file: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """Enhanced multi-frame files keep in nested groups what others keep at the top."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if file.get(groups) and file.get(groups)[0].get(sequence):
            return file.get(groups)[0].get(sequence)[0]
    return file


def _first(elements: pydicom.Dataset, name: str) -> float:
    """The first of an element's numbers; 0 where it is absent or empty."""
    value: Any = elements.get(name)
    return float((value[0] if isinstance(value, pydicom.multival.MultiValue) else value) or 0)
