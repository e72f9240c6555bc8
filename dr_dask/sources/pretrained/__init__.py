"""A pretrained model's features in place of pixels. Only `network` imports PyTorch, and only when needed."""

from dr_dask.sources.pretrained.embedding import Embedded, embed
from dr_dask.sources.pretrained.pinning import ModelRecipe, resolve

__all__ = ["Embedded", "ModelRecipe", "embed", "resolve"]
