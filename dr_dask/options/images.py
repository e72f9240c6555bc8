"""How a picture becomes a row. A stored model fixes these."""

from typing import Literal

from dr_dask.options.fields import Options, Range, Size, Text, option


class ImageOptions(Options):
    size: Size | None = option(None, "WIDTHxHEIGHT, or one number. Image files default to 32x32.")
    color: bool = option(False, "Keep red, green and blue.")
    resize: Literal["stretch", "crop", "pad"] = option("stretch", "How another shape is fitted to --size.")
    range: Range | None = option(None, "LOW,HIGH: black and white for images of more than 8 bits.")
    features: Text = option("pixels", "pixels, or a pretrained model: a Hugging Face name or a folder.")
