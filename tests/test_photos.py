"""Photos: their depths and modes, timm's views of them, and the folders that they come in."""

import json
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import zoo_core
from helpers import CASES, refused
from zoo_core import ZooError
from zoo_core.data.load import load_dataset
from zoo_core.data.photos.extraction import Extractor
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photos, centre_view, open_photo
from zoo_core.interfaces.progress import Progress

DOWN, ACROSS = np.mgrid[0:1:120j, 0:1:200j]
COLOURS = np.round(255 * np.dstack([DOWN, ACROSS, DOWN * ACROSS])).astype(np.uint8)
TREE = CASES / "train-val-test-tree"


@pytest.mark.parametrize("colours", [COLOURS, COLOURS[..., 2]], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("format", "kind", "white"),
    [
        *((format, "u2", 2**bits - 1) for format in ("png", "tiff") for bits in (8, 10, 12, 14, 16)),
        *(("tiff", kind, white) for kind in ("f4", "f8") for white in (1, 3, 255, 65535)),
        ("tiff", "i4", 4095),
        ("tiff", "u4", 2**30),
    ],
)
def test_any_depth_looks_as_eight_bits_do(colours, format, kind, white):
    how = {"photometric": "rgb"} if (format, colours.ndim) == ("tiff", 3) else {}
    values = colours / 255 * white
    content = getattr(imagecodecs, f"{format}_encode")(
        (values if kind[0] == "f" else values.round()).astype(kind), **how
    )
    Path(f"deep.{format}").write_bytes(content)
    plain = Image.fromarray(colours).convert("RGB")
    np.testing.assert_allclose(np.asarray(open_photo(f"deep.{format}"), int), np.asarray(plain, int), atol=1)


@pytest.mark.parametrize("mode", ["CMYK", "LAB", "YCbCr", "P", "RGBA"])
def test_any_mode_looks_as_rgb_does(mode):
    Image.fromarray(COLOURS).convert(mode, dither=Image.Dither.NONE).save("photo.tif")
    assert np.abs(np.asarray(open_photo("photo.tif"), int) - COLOURS).mean() < (14 if mode == "P" else 2)


def test_signed_values_are_stretched():
    Path("scan.tif").write_bytes(imagecodecs.tiff_encode(np.array([[-1000, 0, 3000]], dtype="i2")))
    assert np.asarray(open_photo("scan.tif"))[0, :, 0].tolist() == [0, 64, 255]


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(96, 96), (128, 64)])
@pytest.mark.parametrize("share", [0.875, 1, 1.15])
def test_a_view_is_timms(mode, size, share):
    Image.fromarray(COLOURS).save("photo.png")
    transform = timm.data.create_transform(
        (3, *size), crop_pct=share, crop_mode=mode, mean=(0.4,) * 3, normalize=False
    )
    theirs = transform(Image.open("photo.png")).permute(1, 2, 0).numpy()
    ours = centre_view("photo.png", size, share, mode=mode, fill=(102 * (mode == "border"),) * 3)
    assert np.abs(ours.astype(int) - theirs).mean() < 3.5  # timm rounds the frame to whole pixels


def test_a_model_from_the_hub_is_followed_and_rebuilt_offline(monkeypatch):
    arguments = {"img_size": [64, 32], "depth": 1}
    model = timm.create_model("test_vit", **arguments).eval()
    given = model.pretrained_cfg | {"input_size": [3, 64, 32], "crop_mode": "squash", "crop_pct": 1.0}
    Path("config.json").write_text(
        json.dumps({"architecture": "test_vit", "model_args": arguments, "pretrained_cfg": given})
    )
    save_file(model.state_dict(), "model.safetensors")
    Image.fromarray(COLOURS).save("photo.png")
    with monkeypatch.context() as patch:
        patch.setattr("timm.models._hub.hf_hub_download", lambda *_, filename="config.json", **__: filename)
        made = Extractor.named("hf-hub:someone/tall")
    folder = made.stored().parent
    Path("config.json").unlink()
    again = Extractor.saved(made.record, folder)
    ours = again.features(Photos.at(["photo.png"]), Hardware.choose("cpu", "float32"), Progress())
    view = timm.data.create_transform(**timm.data.resolve_data_config(given))(Image.open("photo.png"))
    with torch.no_grad():
        np.testing.assert_allclose(
            ours, model.forward_head(model.forward_features(view[None]), pre_logits=True), atol=1e-4
        )
    assert (
        Extractor.named("hf-hub:timm/test_resnet.r160_in1k", "random").record.backbone
        == "test_resnet.r160_in1k"
    )


def import_photos(folder, **more):
    out = f"out{len(list(Path().glob('out*')))}"
    zoo_core.import_data(
        out, images=folder, classes=TREE / "classes.csv", backbone="test_resnet", weights="random", **more
    )
    data = load_dataset(out, input="images")
    names = [Path(file).stem for file in data.image_files]
    assert [name.split("-")[1] for name in names] == [data.class_names[each] for each in data.labels]
    return {name.split("-")[0] for name in np.array(names)[data.trainval]}, data


def laid_out(place, splits=("train", "val", "test")):
    """The tree's photos under `place(split, class)`, and a table of them."""
    rows = []
    for path in sorted((TREE / "tree").glob("*/*/*.png")):
        split, name = path.parts[-3:-1]
        if split in splits:
            target = Path("photos", place(split, name), f"{split}-{name}-{path.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
            rows.append({"photo": target.name, "kind": name, "part": split})
    return pd.DataFrame(rows).iloc[::-1]


@pytest.mark.parametrize("place", ["{0}/{1}", "{1}/{0}"])
def test_folders_give_the_split(place):
    laid_out(place.format)
    assert import_photos("photos")[0] == {"train", "val"}


def test_an_unseen_class_needs_no_split_folders():
    laid_out(lambda split, name: name if name == "easel" else f"{name}/{split}")
    assert import_photos("photos")[0] == {"train", "val"}


def test_val_is_the_test_where_there_is_no_other():
    laid_out("{0}/{1}".format, ("train", "val"))
    assert import_photos("photos")[0] == {"train"}


@pytest.mark.parametrize("place", ["", "images", "{1}"])
def test_a_metadata_file_gives_labels_and_split(place):
    laid_out(place.format).to_json("photos/metadata.jsonl", orient="records", lines=True)
    assert import_photos("photos")[0] == {"train", "val"}


def test_a_metadata_file_in_each_splits_folder():
    for split, rows in laid_out("{0}".format).groupby("part"):
        rows.drop(columns="part").to_csv(f"photos/{split}/metadata.csv")
    assert import_photos("photos")[0] == {"train", "val"}


def test_photos_never_pair_by_position_or_in_part():
    table = laid_out("".format)
    for rows, message in ((table[["kind"]], "names the photos"), (table[1:], "has no row for")):
        rows.to_csv("labels.csv")
        with pytest.raises(ZooError, match=message):
            import_photos("photos", labels="labels.csv")


def test_photos_where_features_are_wanted_point_to_the_way_on():
    laid_out("{1}".format)
    way = "zoo data import OUT --images photos"
    assert way in refused("data", "import", "out", "--features", "photos", "--classes", TREE / "classes.csv")
