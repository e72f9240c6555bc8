"""Which axes of an array are a picture's height, width and channels."""

import numpy as np

Sides = tuple[int, ...]


def image_shape(shape: Sides) -> list[int] | None:
    """[height, width, channels] if values of this shape, as they lie, are a picture."""
    if len(shape) == 3 and shape[0] == 1 and _channels_first(shape):
        shape = shape[1:]
    if len(shape) == 2:
        return [*shape, 1]
    return list(shape) if len(shape) == 3 and _are_channels(shape[2], shape[:2]) else None


def is_picture(shape: Sides) -> bool:
    return image_shape(shape) is not None or _channels_first(shape)


def channels(shape: Sides) -> int:
    return 1 if len(shape) == 2 else shape[0 if _channels_first(shape) else 2]


def channels_last(image: np.ndarray) -> np.ndarray:
    image = np.moveaxis(image, 0, 2) if _channels_first(image.shape) else image
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def _channels_first(shape: Sides) -> bool:
    return len(shape) == 3 and _are_channels(shape[0], shape[1:]) and not _are_channels(shape[2], shape[:2])


def _are_channels(length: int, sides: Sides) -> bool:
    return length <= 4 or length < min(sides)
