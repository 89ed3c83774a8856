"""Classes by name, through backbones from transformers. The models are tiny and random, but for one test."""

import json
import os
import shutil
import string
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F

import zoo_core
from helpers import ON_FEATURES, needs_pool, refused, shrunk, toy_for, write_photos, zoo
from test_photos import COLOURS
from zoo_core import ZooError
from zoo_core.data.importer.prompts import cleaned
from zoo_core.data.load import load_dataset
from zoo_core.data.photos import names
from zoo_core.data.photos.extraction import Extractor
from zoo_core.interfaces.hardware import Hardware
from zoo_core.interfaces.photos import Photos
from zoo_core.interfaces.progress import Progress
from zoo_core.system.files import link

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    letters = string.ascii_lowercase + string.digits + ".,"
    words = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    ends = {"bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=TOWER | ends | {"vocab_size": len(words)}, vision_config=VISION, projection_dim=12
    )
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPTokenizer({word: at for at, word in enumerate(words)}, []).save_pretrained(folder)
    transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def photos(clip, shared_cache, monkeypatch):
    """A folder for each of 12 classes and a table of their attributes, with the tiny model as the default."""
    monkeypatch.setattr(names, "DEFAULT", clip)
    write_photos(Path())
    return sorted(path.name for path in Path("photos").iterdir())


@torch.no_grad()
def embedded(clip, *texts):
    model, tokenizer = (
        each.from_pretrained(clip) for each in (transformers.AutoModel, transformers.AutoTokenizer)
    )
    found = [model.get_text_features(**tokenizer(text, return_tensors="pt")).pooler_output for text in texts]
    return F.normalize(torch.cat(found)).numpy()


def unit(vector):
    return vector / np.linalg.norm(vector)


def features_of(extractor):
    return extractor.features(Photos.at(["photo.png"]), Hardware.choose("cpu", "float32"), Progress())


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        (["012.Yellow_headed_Blackbird"], ["Yellow headed Blackbird"]),
        (["grizzly+bear", "PolarBear", "C++", "iPhone"], ["grizzly bear", "Polar Bear", "C++", "iPhone"]),
        (["n02085620-Chihuahua", "03_cat", "1. dog"], ["Chihuahua", "cat", "dog"]),
        (["9_cat", "10_dog", "11-owl"], ["cat", "dog", "owl"]),
        (["1_euro", "2_euro", "50_cent"], ["1 euro", "2 euro", "50 cent"]),
        (
            ["7up", "747-400", "1.5 litre", "3-wheeler", "12"],
            ["7up", "747-400", "1.5 litre", "3-wheeler", "12"],
        ),
    ],
)
def test_names_are_cleaned(given, clean):
    assert cleaned(given) == clean


@pytest.mark.parametrize("kind", ["clip", "dinov2", "vit", "resnet"])
@torch.no_grad()
def test_features_are_those_of_the_models_own_processor_and_come_again_offline(kind, clip):
    if kind == "clip":
        model, processor = (
            transformers.AutoModel.from_pretrained(clip),
            transformers.AutoImageProcessor.from_pretrained(clip),
        )
        shutil.copytree(clip, "some/model")
    elif kind == "dinov2":
        model = transformers.Dinov2Model(transformers.Dinov2Config(**VISION))
        processor = transformers.BitImageProcessor(size={"shortest_edge": 36}, crop_size=SQUARE)
    elif kind == "vit":  # a classifier, which has no pooler
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION))
        processor = transformers.ViTImageProcessor(size=SQUARE)
    else:
        model = transformers.ResNetModel(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
        )
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 56})
    model.eval().save_pretrained("some/model")
    processor.save_pretrained("some/model")
    Image.fromarray(COLOURS).save("photo.png")
    pixels = processor(Image.open("photo.png"), return_tensors="pt")
    if kind == "vit":
        theirs = model.vit(**pixels).last_hidden_state[:, 0]
    else:
        theirs = (model.get_image_features if kind == "clip" else model)(**pixels).pooler_output.flatten(1)
    made = Extractor.named("some/model")
    ours, folder = features_of(made), made.stored().parent
    assert F.cosine_similarity(torch.from_numpy(ours), theirs) > 0.9995
    shutil.rmtree("some")
    np.testing.assert_array_equal(features_of(Extractor.saved(made.record, folder)), ours)


def test_two_commands_and_no_table(photos, clip):
    before = sorted(Path("photos").rglob("*"))
    result = json.loads(zoo("run", "zeroshot", "--dataset", "photos", "--out", "model", "--json"))
    assert (result["unseen"], result["seen"]) == (None, result["zero_shot"]["seen"])
    assert zoo_core.evaluate("model").seen == result["seen"]
    assert sorted(Path("photos").rglob("*")) == before
    shutil.copytree("model", "moved")
    Path("more.txt").write_text(f"sea lion\n007.Polar_bear\n{photos[0]}\n")
    wider = zoo_core.load("moved").with_classes("more.txt")
    assert wider.classes == [*photos, "007.Polar_bear", "sea lion"]
    expected = embedded(clip, "a photo of a polar bear.", "a photo of a sea lion.")
    np.testing.assert_allclose(wider.model.class_vectors[-2:], expected, atol=1e-5)
    lines = zoo("predict", "moved", f"photos/{photos[0]}", "--classes", "more.txt", "--top-k", 99, "--json")
    assert [len(json.loads(line)["top"]) for line in lines.splitlines()] == [14] * 6
    shutil.rmtree("moved/backbone")
    assert "backbone is missing" in refused("predict", "moved", "photos")


@pytest.mark.parametrize(
    "text",
    [
        "sea lion\npolar bear\nbarn owl",
        "class\nsea lion\n\npolar bear\nbarn owl\n",
        "sea lion, polar bear, barn owl\n",
        'Animals\nName\r\n"sea lion"\r\npolar bear\r\nbarn owl',
        "1 sea lion\n2 polar bear\n3 barn owl",
        "id,class\n1,sea lion\n2,polar bear\n3,barn owl",
    ],
)
def test_a_list_of_names_as_people_type_it(photos, text):
    Path("names.txt").write_text(text)
    zoo_core.import_data("set", classes="names.txt")
    assert load_dataset("set").class_names == ["barn owl", "polar bear", "sea lion"]


def test_classes_alone_give_a_model_for_zeroshot_with_the_backbones_temperature(photos, clip):
    Path("names.txt").write_text("owl\ncat")
    zoo("data", "import", "set", "--classes", "names.txt", "--prompt", "a {}", "--prompt", "one {name}.")
    assert "run zeroshot" in refused("run", "blend", "--dataset", "set")
    model = zoo_core.load(zoo_core.run("zeroshot", "set").run).with_classes({"dog": None})
    expected = [unit(embedded(clip, f"a {name}", f"one {name}.").sum(0)) for name in ("cat", "owl", "dog")]
    np.testing.assert_allclose(model.model.class_vectors, np.array(expected), atol=1e-5)
    assert model.card.temperature == pytest.approx(0.07, rel=0.01)
    assert model.predict_proba("photos").shape == (72, 3)


def test_descriptions_go_through_the_tower_and_attributes_stay_beside_them(photos, clip):
    head, *rows = Path("classes.csv").read_text().splitlines()
    long = " ".join(["a b c d e f g h"] * 20)
    texts = ["it has a flat top", long, *["it is a drawn shape"] * 9, ""]
    Path("classes.csv").write_text(
        "\n".join([f"{head},description", *map(",".join, zip(rows, texts, strict=True))])
    )
    zoo_core.import_data("set", images="photos", classes="classes.csv")
    text, att = (load_dataset("set", each) for each in ("text", "att"))
    name = rows[0].partition(",")[0]
    prompts = (f"a photo of a {cleaned([name])[0]}{end}." for end in ("", ", it has a flat top"))
    vector = text.class_vectors[text.class_names.index(name)]
    np.testing.assert_allclose(vector, unit(embedded(clip, *prompts).sum(0)), atol=1e-5)
    assert att.class_vectors[text.class_names.index(name)].tolist() == list(
        map(float, rows[0].split(",")[2:])
    )
    assert load_dataset("set").semantics == "att"  # a random model knows no names
    by_attributes = zoo_core.load(zoo_core.run("eszsl", "set").run)
    assert by_attributes.with_classes({"new": att.class_vectors[0] + 1}).classes[-1] == "new"
    with pytest.raises(ZooError, match="Give attributes"):
        by_attributes.with_classes({"new": None})
    assert zoo_core.run("eszsl", "set", semantics="text").zero_shot


def test_empty_folders_and_a_list_of_other_names_are_unseen_classes(photos):
    Path("photos/owl").mkdir()
    Path("more.txt").write_text("cat\ndog")
    zoo_core.import_data("set", images="photos", classes="more.txt")
    data = load_dataset("set")
    assert [data.class_names[each] for each in data.unseen] == ["cat", "dog", "owl"]


def test_features_and_texts_from_a_program_or_from_files(photos, clip):
    data = load_dataset("photos")
    labels = np.array(data.class_names)[data.labels]
    model = zoo_core.Classifier("zeroshot", backbone=clip).fit(data.features, labels, [*photos, "owl"])
    model.save("model")
    vectors = zoo_core.load("model").with_classes({"cat": ""}).model.class_vectors
    np.testing.assert_allclose(
        vectors[-2:], embedded(clip, "a photo of a owl.", "a photo of a cat."), atol=1e-5
    )
    numbered = zoo_core.Classifier("zeroshot", backbone=clip).fit(
        data.features, data.labels, [*cleaned(photos), "owl"]
    )
    np.testing.assert_allclose(
        numbered.decision_function(data.features)[:, np.argsort([*photos, "owl"])],
        model.decision_function(data.features),
        atol=1e-5,
    )
    np.save("x.npy", data.features)
    Path("y.txt").write_text("\n".join(labels))
    zoo_core.import_data("set", features="x.npy", labels="y.txt", backbone=clip)
    np.testing.assert_allclose(load_dataset("set").class_vectors, data.class_vectors, atol=1e-5)
    with pytest.raises(ZooError, match="Give each class a description"):
        zoo_core.Classifier().fit(data.features, labels, photos)


def test_descriptions_without_a_backbone_go_to_the_text_model(text_model, toy):
    data, texts = load_dataset(toy), {number: f"{number} legs" for number in range(12)}
    model = zoo_core.Classifier(text_model="sentence-transformers/all-MiniLM-L6-v2")
    model.fit(data.features[:90], data.labels[:90], texts).save("model")
    np.testing.assert_allclose(
        zoo_core.load("model").model.class_vectors[3], text_model.encode("3 legs"), atol=1e-5
    )


def test_a_sweeps_runs_share_the_backbones_file(photos):
    zoo_core.sweep("zeroshot", "photos", "sweep", seeds=range(3))
    files = list(Path("sweep").glob("*/backbone/model.safetensors"))
    assert (len(files), len({path.stat().st_ino for path in files})) == (3, 1)


def test_from_another_file_system_the_backbone_is_copied_once(monkeypatch):
    Path("far/backbone").mkdir(parents=True)
    Path("far/backbone/weights").write_text("x")
    real = os.link

    def refusing(source, target):
        if "far" in Path(source).parts:
            raise OSError(18, "Invalid cross-device link")
        real(source, target)

    monkeypatch.setattr(os, "link", refusing)
    for run in "abc":
        link(Path("far/backbone"), Path("sweep", run, "backbone"))
    assert Path("sweep/c/backbone/weights").stat().st_nlink == 3


def test_a_backbone_that_was_damaged_through_a_link_is_not_passed_on(photos):
    Path(zoo_core.run("zeroshot", "photos").run, "backbone/model.safetensors").write_text("oops")
    assert len(zoo_core.load(zoo_core.run("zeroshot", "photos").run).predict("photos")) == 72


def test_what_cannot_work_says_why(photos):
    Path("names.txt").write_text("猫\n犬")
    save_file({"conv1.weight": torch.zeros(1)}, "resnet.safetensors")
    for arguments, words in {
        "--images photos --backbone test_resnet": "Names alone do with a --backbone that reads text",
        "--images photos --prompt photo": "has no {}",
        "--images photos --weights resnet.safetensors": "--backbone, such as resnet50.a1_in1k",
        "--images photos --classes classes.csv --backbone test_resnet --prompt {}": "--prompt needs a --backbone",
        "--images photos --backbone ./no/such/folder": "could not be loaded",
        "--classes names.txt": "cannot read the names",
    }.items():
        assert words in refused("data", "import", "set", *arguments.split()), arguments
        assert not Path("set").exists()


@pytest.mark.parametrize("method", ON_FEATURES)
def test_every_method_takes_its_first_unseen_class_later(method):
    data = load_dataset(toy_for(method))
    seen = data.labels < 3 + 2 * (len(method) % 2)  # with classes to hold out, and without
    settings = shrunk(method)
    vectors = data.class_vectors[: data.labels[seen].max() + 1]
    zoo_core.Classifier(method, set=settings).fit(
        data.features[seen], data.labels[seen], vectors, data.features if needs_pool(method) else None
    ).save("model")
    wider = zoo_core.load("model").with_classes({"new": data.class_vectors[-1]})
    assert np.isfinite(wider.predict_proba(data.features)).all()
    assert wider.classes[len(vectors) :] == ["new"]


def test_the_default_backbone_tells_colours_by_name():
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (64, 64), colour).save(f"{colour}.png")
    Path("names.txt").write_text("red square\ngreen square\nblue square")
    try:
        transformers.AutoConfig.from_pretrained(names.DEFAULT)
    except OSError:
        pytest.skip(f"needs {names.DEFAULT} from huggingface.co")
    zoo_core.import_data("set", classes="names.txt")
    model = zoo_core.load(zoo_core.run("zeroshot", "set").run)
    assert model.predict(["red.png", "green.png", "blue.png"]) == [
        "red square",
        "green square",
        "blue square",
    ]
    for folder in ("set", "runs", "cache"):  # 800 MB
        shutil.rmtree(folder)


def test_a_model_that_goes_by_names_exports_its_photo_side_alone(photos):
    run = zoo_core.run("blend", "photos").run
    found = zoo_core.export(run, "model.onnx", classes={"owl": None}, reject=0.05)
    assert (found["input"], found["outputs"]) == (
        ["batch", 32, 32, 3],
        ["scores", "probabilities", "rejected"],
    )
    assert b"text_model" not in Path("model.onnx").read_bytes()
