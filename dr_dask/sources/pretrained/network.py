"""A loaded model with its own preprocessing: pictures in, vectors out."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from dr_dask.errors import InputError
from dr_dask.sources.pretrained.weights import pinned_only

BATCH = {"cpu": 4, "cuda": 32}
"""On one core larger batches are no faster."""
LIVE_TENSORS = 8
"""A forward pass holds about this many times its largest layer's output."""
NO_CODE: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
_CLASS_TOKEN = re.compile(r"(cls|class)_(\w+_)?(token|emb)")


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Network:
    def __init__(self, name: str, folder: Path, device: str, mean_of_patches: bool = True) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self.device, self.batch = name, device, BATCH[device]
        self.threads = torch.get_num_threads()
        with pinned_only(folder) as view:
            try:
                self.model = _model(view).eval()
                self.processor = _processor(view)
            except MemoryError:
                raise
            except Exception as error:  # Each kind of model fails in its own way.
                raise self._unfit(str(error).replace(str(view), name)) from None
        self.model.to(device)
        has_class_token = any(_CLASS_TOKEN.search(key) for key, _ in self.model.named_parameters())
        self.tokens = slice(None) if mean_of_patches and not has_class_token else slice(1)

    def prepare(self, picture: np.ndarray) -> np.ndarray:
        """(height, width, 3) uint8 -> the model's input, float32."""
        return np.asarray(self.processor(images=Image.fromarray(picture))["pixel_values"][0], np.float32)

    def vectors(self, inputs: list[np.ndarray]) -> np.ndarray:
        """At most `batch` inputs -> (len(inputs), features) float32.

        Kernels are chosen by batch size and thread count, and round differently. Every batch is therefore
        filled up and runs on one thread; the worker's other threads run batches of their own.
        """
        filled = np.stack(inputs + inputs[-1:] * (self.batch - len(inputs)))
        torch.set_num_threads(1)
        try:
            return self._forward(filled)[: len(inputs)]
        finally:  # This may be the caller's own process.
            torch.set_num_threads(self.threads)

    def sizes(self) -> tuple[int, int, int]:
        """From a trial: the number of features, the input's longer side, and the bytes that a batch needs."""
        outputs = [0]
        for layer in self.model.modules():
            layer.register_forward_hook(lambda _, __, output: outputs.append(getattr(output, "nbytes", 0)))
        noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
        try:
            wide, tall = self.prepare(noise), self.prepare(noise.swapaxes(0, 1))
            if wide.shape != tall.shape:
                raise ValueError("its input has no fixed size")
            first, second = self._forward(wide[None]), self._forward(wide[None])
            if not np.allclose(first, second, atol=1e-4 * np.abs(first).max()):
                raise ValueError("its output is random or not finite")
        except Exception as error:
            raise self._unfit(str(error)) from None
        weights = sum(tensor.nbytes for tensor in self.model.state_dict().values())
        held = weights + self.batch * LIVE_TENSORS * max(outputs)
        return first.shape[1], max(wide.shape), held

    def _forward(self, inputs: np.ndarray) -> np.ndarray:
        run = getattr(self.model, "get_image_features", self.model)  # Models of both text and images.
        with torch.inference_mode():
            output = run(pixel_values=torch.from_numpy(inputs).to(self.device))
            return _pooled(output, self.tokens).flatten(1).cpu().numpy().copy()

    def _unfit(self, cause: str) -> InputError:
        if "trust_remote_code" in cause:
            cause = "it needs code from its repository, which is never run"
        cause = " ".join(cause.split()).partition(". ")[0][:300].rstrip(".")
        return InputError(
            f"{self.name} cannot make image features: {cause}.\n"
            "Choose an image model that transformers knows, such as facebook/dinov2-small."
        )


def _processor(folder: Path) -> Any:
    """With torchvision installed the default would be its resampling, and other features."""
    return transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **NO_CODE)


def _model(folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **NO_CODE)
    if getattr(
        config, "model_args", None
    ):  # timm saves the size of the head, which transformers sets itself.
        config.model_args.pop("num_classes", None)
    # A classifier that was made of a model of both text and images keeps only the part for images.
    is_classifier = any(name.endswith("ForImageClassification") for name in config.architectures or ())
    is_part = is_classifier and hasattr(config, "vision_config")
    loader = transformers.AutoModelForImageClassification if is_part else transformers.AutoModel
    model, loading = loader.from_pretrained(
        folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **NO_CODE
    )
    # transformers fills in missing weights at random. A classifier's checkpoint often lacks the pooler's.
    missing = sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked"))
    if absent := [key for key in missing if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {absent[0]}")
    if missing:
        model.pooler = None
    return model.vision_model if is_part else model


def _pooled(output: Any, tokens: slice) -> torch.Tensor:
    """The model's own summary of a picture; else the mean of its last feature map, or of these tokens."""
    if (pooled := getattr(output, "pooler_output", None)) is not None:
        return pooled
    last = output[0]
    return last.mean((2, 3)) if last.ndim == 4 else last[:, tokens].mean(1)
