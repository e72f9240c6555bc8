"""Formats that hold collections and are not read, each with the way to convert it."""

import re

_TO_FILES = "Write its images to class folders or a tar"
_FORMATS = {
    r"\.(pkl|pickle|joblib|pk|p)(\.gz)?|(^|/)(data_batch_\d+|test_batch)": (
        "a pickle, which could run any code and is never loaded",
        "If you trust it, load it and save the rows with numpy.savez(FILE, features=..., labels=...)",
    ),
    r"\.(pt|pth|ckpt)": (
        "a PyTorch pickle, which could run any code and is never loaded",
        "Load it with torch.load, and save its tensors with safetensors.torch.save_file",
    ),
    r"\.tfrec(ords?)?(-\d+-of-\d+)?|\.array_record(-\d+-of-\d+)?": (
        "a TensorFlow record file",
        f"{_TO_FILES}, reading them with tensorflow_datasets or tf.data",
    ),
    r"\.(mdb|lmdb)": ("an LMDB database", f"{_TO_FILES}, reading them with the lmdb package"),
    r"\.rec": ("an MXNet RecordIO file", f"{_TO_FILES}, reading them with mxnet.recordio"),
    r"\.beton": ("an FFCV file", "Give the images that it was made from"),
    r"\.mds(\.zstd)?": ("a Mosaic streaming shard", f"{_TO_FILES}, reading them with streaming.LocalDataset"),
    r"\.lance": (
        "a Lance table",
        "Save it as Parquet: pyarrow.parquet.write_table(lance.dataset(DIR).to_table(), FILE)",
    ),
    r"\.mat": ("a MATLAB file", "Load it with scipy.io.loadmat, and save the rows with numpy.savez"),
    r"\.(rds|rda|rdata)": ("an R data file", "Save it from R with write.csv or arrow::write_parquet"),
    r"\.(nii(\.gz)?|nrrd|mh[ad])": (
        "a volume",
        "Load the volumes with SimpleITK, and save their slices as images or with numpy.save",
    ),
    r"\.(mp4|avi|mov|mkv|webm)": ("a video", "Extract its frames: ffmpeg -i FILE frames/%06d.jpg"),
    r"\.(7z|rar|tar\.(zst|lz4|lzma|z)|(zip|7z)\.001)": (
        "an archive of a kind that is not read",
        "Unpack it, and give the folder",
    ),
}
_UNREAD = re.compile(f"({'|'.join(_FORMATS)})$", re.IGNORECASE)


def explanation(path: str) -> str | None:
    if not _UNREAD.search(path):
        return None
    what, remedy = next(told for end, told in _FORMATS.items() if re.search(f"({end})$", path, re.IGNORECASE))
    return f"'{path}' is {what}. {remedy}."
