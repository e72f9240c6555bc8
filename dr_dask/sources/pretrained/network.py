"""A loaded model with its own preprocessing: pictures in, vectors out."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from dr_dask.errors import InputError

BATCH = {"cpu": 4, "cuda": 32}
"""On one core larger batches are no faster."""
LIBRARY_BYTES = 300_000_000
LIVE_TENSORS = 8
"""A forward pass holds about this many times its largest layer's output."""
NO_CODE = {"trust_remote_code": False, "local_files_only": True}


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Network:
    def __init__(self, name: str, folder: Path, device: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.device, self.batch = name, device, BATCH[device]
        try:
            # With torchvision installed the default would be its resampling, and other features.
            self.processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **NO_CODE)
            self.model = _model(folder).to(device).eval()
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            raise self._unfit(error) from None

    def prepare(self, picture: np.ndarray) -> np.ndarray:
        """(height, width, 3) uint8 -> the model's input, float32."""
        return np.asarray(self.processor(images=Image.fromarray(picture))["pixel_values"][0], np.float32)

    def vectors(self, inputs: list[np.ndarray]) -> np.ndarray:
        """At most `batch` inputs -> (len(inputs), features) float32.

        Kernels are chosen by batch size and thread count, and round differently. Every batch is therefore
        filled up and runs on one thread; the worker's other threads run batches of their own.
        """
        torch.set_num_threads(1)
        filled = np.stack(inputs + inputs[-1:] * (self.batch - len(inputs)))
        return self._forward(filled)[: len(inputs)]

    def sizes(self) -> dict[str, int]:
        """The features, side and worker_bytes of a ModelRecipe, from a trial on one picture."""
        outputs = [0]
        for layer in self.model.modules():
            layer.register_forward_hook(lambda _, __, output: outputs.append(getattr(output, "nbytes", 0)))
        try:
            wide, tall = (self.prepare(np.zeros(shape, np.uint8)) for shape in ((48, 64, 3), (64, 48, 3)))
            if wide.shape != tall.shape:
                raise ValueError("its input has no fixed size")
            features = self._forward(wide[None]).shape[1]
        except (ValueError, TypeError, RuntimeError) as error:
            raise self._unfit(error) from None
        weights = sum(tensor.nbytes for tensor in self.model.state_dict().values())
        held = LIBRARY_BYTES + weights + self.batch * LIVE_TENSORS * max(outputs)
        return {"features": features, "side": max(wide.shape), "worker_bytes": held}

    def _forward(self, inputs: np.ndarray) -> np.ndarray:
        run = getattr(self.model, "get_image_features", self.model)  # Models of both text and images.
        with torch.inference_mode():
            output = run(pixel_values=torch.from_numpy(inputs).to(self.device))
            return _pooled(output).flatten(1).cpu().numpy().copy()

    def _unfit(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())[:300]
        return InputError(
            f"{self.name} cannot make image features: {cause}\n"
            "Choose an image model that transformers knows, such as facebook/dinov2-small."
        )


def _model(folder: Path) -> Any:
    model, loading = transformers.AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **NO_CODE
    )
    # transformers fills in missing weights at random. A classifier's checkpoint often lacks the pooler's.
    missing = sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked"))
    if absent := [key for key in missing if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {absent[0]}")
    if missing:
        model.pooler = None
    return model


def _pooled(output: Any) -> torch.Tensor:
    """The model's own summary of a picture; else the mean of its last feature map, or its first token."""
    if (pooled := getattr(output, "pooler_output", None)) is not None:
        return pooled
    last = output[0]
    return last.mean((2, 3)) if last.ndim == 4 else last[:, 0]
