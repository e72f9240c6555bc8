"""--features MODEL through the command: a real model for the numbers, a tiny one for everything else."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from dr_dask.errors import InputError
from dr_dask.sources.images import PixelRecipe
from dr_dask.sources.pretrained import ModelRecipe, embed, resolve
from dr_dask.sources.queries import Reader
from tests.images.samples import ramp, saved, scene, tiff
from tests.ingest.making import Stored
from tests.support import group, record, table

REAL = "facebook/dinov2-small"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("torch", reason="needs the models extra")
    return pytest.importorskip("transformers", reason="needs the models extra")


@pytest.fixture
def tiny(transformers, tmp_path, monkeypatch):
    """Saves a small model with random weights, and returns its folder."""
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))

    def save(seed=0, kind="ViTModel", **settings):
        transformers.set_seed(seed)
        network = getattr(transformers, kind)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        network(network.config_class(image_size=32, patch_size=8, **sizes, **settings)).save_pretrained(
            tmp_path / "model"
        )
        transformers.ViTImageProcessorPil(size=32).save_pretrained(tmp_path / "model")
        return tmp_path / "model"

    return save


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    for number in range(14):
        folder = tmp_path / "pictures" / ("dark", "light")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        values = random.integers(0, 100, (40, 50, 3), np.uint8) + 150 * (number % 2)
        Image.fromarray(values).save(folder / f"{number:02}.png")
    return tmp_path / "pictures"


def directly(transformers, model, images):
    processor = transformers.AutoImageProcessor.from_pretrained(model, backend="pil")
    network = transformers.AutoModel.from_pretrained(model).requires_grad_(False)
    return network(**processor(images=[image.convert("RGB") for image in images], return_tensors="pt"))


def cosines(one, other):
    return (one * np.asarray(other)).sum(1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_missing_extra_names_the_install_command(dr, pictures, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = dr("run", pictures, "--out", tmp_path / "out", "--features", REAL, status=2)
    assert 'pip install ".[models]"' in result.stderr


@slow
def test_a_real_model_tells_ants_from_bees(dr, transformers, shared, tmp_path):
    photos, out = shared / "photos", tmp_path / "out"
    dr("run", photos, "--out", out, "--features", REAL, "--methods", "none,pca", "--dims", 10)
    accuracy = {row["method"]: float(row["accuracy"]) for row in table(out / "accuracy.csv")}
    assert accuracy["none"] >= 85 and accuracy["pca"] >= 80
    data = group(out, "data")
    assert (data["features"].shape, data["features"].dtype) == ((80, 384), np.float32)
    direct = directly(transformers, REAL, [Image.open(photos / id) for id in data["id"][::10]])
    assert cosines(data["features"][::10], direct.pooler_output).min() > 0.99


@slow
def test_a_camera_s_picture_is_reduced_without_changing_its_features(transformers, shared):
    tiles = [Image.open(path).resize((500, 375)) for path in sorted((shared / "photos").glob("*/*.jpg"))[:64]]
    mosaic = Image.fromarray(np.vstack([np.hstack(tiles[row::8]) for row in range(8)]))
    [result] = embed([saved(mosaic, "JPEG", quality=98)], resolve(REAL), PixelRecipe())
    assert cosines(result.vector[None], directly(transformers, REAL, [mosaic]).pooler_output) > 0.99


@slow
def test_one_added_picture_is_the_only_one_embedded(dr, tiny, pictures, tmp_path):
    model, out, fresh = tiny(), tmp_path / "out", tmp_path / "fresh"
    dr("ingest", pictures, "--out", out, "--features", model)
    scene().save(pictures / "dark" / "00-new.png")
    dr("ingest", pictures, "--out", out, "--features", model)
    assert [record(out)["counts"][name] for name in ("decoded", "reused")] == [1, 14]
    dr("ingest", pictures, "--out", fresh, "--features", model)
    assert group(out, "data")["features"][:].tobytes() == group(fresh, "data")["features"][:].tobytes()


@slow
def test_changed_weights_are_never_mixed_with_old_rows(dr, transformers, tiny, pictures, tmp_path):
    model, out = tiny(), tmp_path / "out"
    dr("run", pictures, "--out", out, "--features", model, "--methods", "none,pca", "--dims", 2, "--folds", 2)
    assert "data:image" in (out / "report.html").read_text()
    dr("predict", out, pictures / "light", "--out", tmp_path / "before")
    assert {row["predicted"] for row in table(tmp_path / "before" / "predictions.csv")} == {"light"}

    tiny(seed=1)
    refused = dr("predict", out, pictures / "dark", "--out", tmp_path / "after", status=2)
    assert "not those that the stored rows were made with" in refused.stderr
    dr("run", pictures, "--out", out, "--features", model, "--methods", "none", "--folds", 2)
    data = group(out, "data")
    direct = directly(transformers, model, [Image.open(pictures / id) for id in data["id"][:]])
    np.testing.assert_allclose(data["features"][:], direct.pooler_output, atol=1e-5)


@slow
def test_images_are_handled_as_for_pixels(dr, tiny, tmp_path):
    folder, out = tmp_path / "in" / "all", tmp_path / "out"
    folder.mkdir(parents=True)
    exif = Image.Exif()
    exif[274] = 6
    scene().save(folder / "1-upright.png")
    scene().transpose(Image.Transpose.ROTATE_90).save(folder / "2-turned.png", exif=exif)
    Image.fromarray(ramp(255, np.uint8)).save(folder / "3-ramp.png")
    (folder / "4-deep.tif").write_bytes(tiff(ramp(255, np.uint16) * 16))
    (folder / "5-half.jpg").write_bytes(saved(scene(), "JPEG")[:900])
    dr("ingest", folder.parent, "--out", out, "--features", tiny(), "--max-rejects", 1, "--normalize")
    upright, turned, plain, deep = rows = group(out, "data")["features"][:]
    assert (upright == turned).all() and (plain == deep).all() and (upright != plain).any()
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-6)
    assert [reject["id"] for reject in table(out / "rejected.csv")] == ["all/5-half.jpg"]


@slow
def test_workers_too_small_for_the_model_are_refused(dr, tiny, pictures, tmp_path):
    options = "--out", tmp_path / "out", "--features", tiny(), "--memory-limit", "500MB"
    assert "Raise --memory-limit" in dr("ingest", pictures, *options, status=2).stderr


@slow
def test_a_classifier_without_a_pooler_gives_its_first_token(transformers, tiny):
    model = tiny(kind="ViTForImageClassification")
    [result] = embed([np.asarray(scene())], resolve(str(model)), PixelRecipe())
    first_token = directly(transformers, model, [scene()]).last_hidden_state[0, 0]
    np.testing.assert_allclose(result.vector, first_token, atol=1e-5)


@slow
@pytest.mark.parametrize("kind", ["IJepaModel", "Aimv2VisionModel"])
def test_a_model_without_a_class_token_gives_the_mean_of_its_patches(transformers, tiny, kind):
    model = tiny(kind=kind, use_head=False)
    patches = directly(transformers, model, [scene()]).last_hidden_state[0]
    recipe = resolve(str(model))
    released = ModelRecipe.from_json({k: v for k, v in recipe.to_json().items() if k != "mean_of_patches"})
    for made_by, expected in ((recipe, patches.mean(0)), (released, patches[0])):
        [result] = embed([np.asarray(scene())], made_by, PixelRecipe())
        np.testing.assert_allclose(result.vector, expected, atol=1e-5)


@slow
def test_queries_and_a_data_group_give_a_model_s_rows_again(dr, tiny, pictures, tmp_path):
    dr("ingest", pictures, "--out", tmp_path / "out", "--features", tiny(), "--normalize")
    data = group(tmp_path / "out", "data")
    paths = [pictures / id for id in data["id"][:]]
    for queries in (paths, list(map(Image.open, paths))):
        assert Reader(data.attrs["recipe"])(queries).tobytes() == data["features"][:].tobytes()
    dr("ingest", tmp_path / "out" / record(tmp_path / "out")["data"], "--out", tmp_path / "again")
    Stored(tmp_path / "again").assert_equal(Stored(tmp_path / "out"))


@slow
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_classifier_of_a_text_and_image_model_gives_its_image_features(transformers, tiny, family):
    kind, model = getattr(transformers, f"{family}ForImageClassification"), tiny()
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    network = kind(
        kind.config_class(text_config=sizes, vision_config=sizes | {"image_size": 32, "patch_size": 8})
    )
    network.save_pretrained(model)
    [result] = embed([np.asarray(scene())], resolve(str(model)), PixelRecipe())
    inputs = transformers.ViTImageProcessorPil(size=32)(images=scene(), return_tensors="pt")
    np.testing.assert_allclose(
        result.vector, network.vision_model(**inputs).pooler_output[0].detach(), atol=1e-5
    )


@slow
def test_a_timm_model_gives_timm_s_features(tiny, tmp_path):
    import timm

    network = timm.create_model("test_resnet").eval().requires_grad_(False)
    timm.models.save_for_hf(network, tmp_path / "timm", safe_serialization=True)
    [result] = embed([np.asarray(scene())], resolve(str(tmp_path / "timm")), PixelRecipe())
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network.forward_head(network.forward_features(prepare(scene())[None]), pre_logits=True)
    np.testing.assert_allclose(result.vector, expected[0], atol=1e-5)


@slow
def test_pickled_weights_are_refused_even_where_settings_name_them(tiny):
    import torch
    from safetensors.torch import load_file

    model = tiny()
    weights = load_file(model / "model.safetensors")
    torch.save(weights, model / "pytorch_model.bin")
    shard = (model / "model.safetensors").rename(model.parent / "model-1-of-1.safetensors")
    with pytest.raises(InputError, match="has no model.safetensors"):
        resolve(str(model))
    shutil.move(shard, model)
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "pytorch_model.bin")}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match="cannot make image features"):
        resolve(str(model))
    edit(model / "model.safetensors.index.json", weight_map=dict.fromkeys(weights, shard.name))
    assert resolve(str(model)).features == 16


@slow
def test_a_model_s_own_code_is_not_run(tiny, tmp_path):
    model = tiny()
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(model / "config.json", model_type="own", auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"})
    with pytest.raises(InputError, match="needs code from its repository"):
        resolve(str(model))
    assert not (tmp_path / "ran").exists()


@slow
@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        ("ViTModel", lambda model: edit(model / "config.json", num_hidden_layers=2), "its weights lack"),
        ("ViTModel", lambda model: os.truncate(model / "model.safetensors", 5000), "cannot make image"),
        ("ViTModel", lambda model: (model / "preprocessor_config.json").unlink(), "no preprocessor_config"),
        ("ViTModel", lambda model: edit(model / "preprocessor_config.json", do_resize=False), "fixed size"),
        ("ViTModel", shutil.rmtree, "not a folder"),
        ("ViTMAEModel", lambda model: None, "random"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(dr, tiny, pictures, tmp_path, kind, spoil, words):
    spoil(model := tiny(kind=kind))
    assert words in dr("ingest", pictures, "--out", tmp_path / "out", "--features", model, status=2).stderr


@slow
def test_the_hub_is_asked_once_and_then_only_if_the_cache_is_incomplete(transformers, tiny, monkeypatch):
    model, fetches = tiny(), []
    processing = (model / "preprocessor_config.json").rename(model.parent / "preprocessor_config.json")

    def snapshot_download(name, local_files_only, **options):
        if not local_files_only:
            fetches.append(shutil.copy(processing, model))
        return model

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    recipe = resolve("someone/tiny")
    assert resolve("someone/tiny") == recipe
    assert len(list(embed([np.asarray(scene())], recipe, PixelRecipe()))) == len(fetches) == 1
