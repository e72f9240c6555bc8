"""Which files are images. Content decides the format; a name only says that a file claims to be one."""

import re

HEAD_BYTES = 132
"""Enough of a file's beginning to know its format."""

SIGNATURES = {
    "DICOM": rb".{128}DICM|\x02\0[\0\x01]\0(UL|OB)|\x08\0[\0\x05\x08\x12\x16]\0([A-Z]{2}.\0|.\0\0\0)",
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....){1,8}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  \r\n\x87\n",
    "PPM": rb"P[1-6f]\s+(#|\d+\s+[\d#])",
    "SUN": rb"\x59\xa6\x6a\x95",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%s>%s)" % (k.encode(), v) for k, v in SIGNATURES.items()), re.DOTALL)

# Formats that are not read are here too, so that such pictures are listed as rejects and not passed over.
_SUFFIX = re.compile(
    r"\.(jpe?g|jpe|jfif|mpo|a?png|tiff?|bmp|gif|webp|avifs?|hei[cf]|hif|jp[2xf]|j2[kc]|p[bgpnf]m|ras|sun"
    r"|dcm|dicom|dib|pam|jxl|psd|tga|pcx|qoi|exr|eps|svg|cr[23]|nef|arw|dng|raf|orf|rw2)\Z",
    re.IGNORECASE,
)


def format_of(head: bytes) -> str | None:
    found = _SIGNATURE.match(head)
    return found.lastgroup if found else None


def is_image(name: str, head: bytes | None = None) -> bool:
    """Whether a file is named like an image or, given its first HEAD_BYTES, begins like one."""
    if _SUFFIX.search(name):
        return True
    return head is not None and format_of(head) is not None and name.rpartition("/")[2] != "DICOMDIR"
