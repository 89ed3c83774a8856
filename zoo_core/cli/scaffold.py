"""The files of a new plugin: one part, a recipe that uses it, and a test."""

from pathlib import Path
from string import Template
from typing import Any, NamedTuple

TEMPLATES = Path(__file__).with_name("template")


class Role(NamedTuple):
    kind: str  # the class in its template
    summary: str
    slot: str  # that it takes in its recipe


ROLES = {
    "method": Role("Model", "Cosine to a linear map of each class", "comparator"),
    "embedder": Role("Residual", "The features, with a learnt correction", "embedder"),
    "generator": Role("Gaussian", "A linear map of the class, with noise", "generator"),
    "critic": Role("Smooth", "A critic with a smooth hidden layer", "critic"),
    "comparator": Role("Cosine", "Cosine to a linear map of each class", "comparator"),
    "loss": Role("Smoothed", "Cross-entropy with smoothed labels", "entropy"),
    "classifier": Role("PredictedMeans", "Cosine to class means, predicted by regression", "classifier"),
    "refiner": Role("Evened", "Scores less their mean over the unlabelled rows", "refiner"),
    "scaler": Role("Damped", "Each column's z-score, damped", "feature_scaler"),
    "module": Role("Decoder", "From the embedding back to the class vector", "decoder"),
    "batches": Role("WithRepeats", "Rows that are drawn with replacement", "batches"),
    "stage": Role("WholeBatch", "Gradient steps on all rows at once", "main"),
    "tracker": Role("Lines", "", ""),
}


def registered_as(role: str) -> str:
    return "comparator" if role == "method" else role


def _use(name: str, **options: Any) -> str:
    return (
        "{ " + ", ".join([f'use = "{name}"', *(f"{key} = {value}" for key, value in options.items())]) + " }"
    )


def _step(name: str, losses: list[str], update: list[str], more: str = "") -> str:
    return f"steps.{name} = {{ {more}losses = {losses}, update = {update} }}".replace("'", '"')


def _recipe(name: str, role: str) -> str:
    """The smallest that has a place for the part."""
    parts = {
        "feature_scaler": _use("principal"),
        "class_scaler": _use("centred"),
        "embedder": _use("identity"),
    }
    if role in ("generator", "critic"):
        parts |= {"generator": _use("mlp", hidden=256, end='"linear"'), "critic": _use("mlp", hidden=256)}
        parts["classifier"] = _use("softmax", warm=0.05, epochs=2, zsl_epochs=0)
        losses = {
            "distance": _use("wasserstein"),
            "penalty": _use("gradient_penalty", weight=10),
            "fool": _use("adversarial"),
        }
        steps = [
            "optimiser = { rate = 3e-3, betas = [0.5, 0.999] }",
            _step("critic", ["distance", "penalty"], ["critic"], "times = 3, "),
        ]
        steps.append(_step("generator", ["fool"], ["generator"]))
    else:
        parts |= {"comparator": _use("attribute_cosine", hidden=256), "classifier": _use("nearest")}
        losses = {"entropy": _use("own") if role == "method" else _use("class_contrast", temperature=0.1)}
        losses |= {"decoding": _use(name)} if role == "module" else {}
        steps = [
            "optimiser = { rate = 3e-3 }",
            _step("all", list(losses), ["comparator", "embedder", *["decoder"] * (role == "module")]),
        ]
    batches = _use(name if role == "batches" else "shuffled", size=128, per_epoch=25)
    stage = ["epochs = 10", f"batches = {batches}", *steps]
    if role == "stage":
        losses, stage = {}, [f'use = "{name}"', "epochs = 10"]
    elif role == "classifier":
        losses, stage, parts = {}, [], {slot: each for slot, each in parts.items() if slot != "comparator"}
    if role not in ("stage", "batches"):
        (losses if role == "loss" else parts)[ROLES[role].slot] = _use(name)
    lines = [
        f'summary = "{ROLES[role].summary}"',
        "[parts]",
        *(f"{slot} = {each}" for slot, each in parts.items()),
    ]
    lines += ["[losses]", *(f"{slot} = {each}" for slot, each in losses.items())] if losses else []
    lines += ["[stages.main]", *stage] if stage else []
    search = ["[search]", '"main.optimiser.rate" = { low = 1e-4, high = 1e-2, log = true }'] if losses else []
    return "\n".join([*lines, *(["[presets.fast]", *search] if role != "method" else []), ""])


def files_of(name: str, role: str, package: str) -> dict[str, str]:
    """Each file's text, by its path inside the plugin's folder."""
    entries = [(registered_as(role), name, f"parts:{ROLES[role].kind}", ROLES[role].summary)]
    entries += [("loss", name, "parts:Decoding", "The error of that decoder")] if role == "module" else []
    listed = ", ".join("(" + ", ".join(f'"{each}"' for each in entry) + ")" for entry in entries)
    templates = {
        "pyproject.toml": "pyproject.toml",
        f"{package}/__init__.py": "init-tracker.py" if role == "tracker" else "init.py",
        f"{package}/parts.py": f"{role}.py",
        f"tests/test_{package}.py": "test.py",
    }
    words = {"name": name, "slug": name.lower(), "package": package, "parts": listed}
    found = {
        path: Template((TEMPLATES / f"{template}.in").read_text(encoding="utf-8")).substitute(words)
        for path, template in templates.items()
    }
    return found if role == "tracker" else found | {f"{package}/recipes/{name}.toml": _recipe(name, role)}


def next_steps(name: str, role: str) -> list[str]:
    runs = [f"zoo run {name} --dataset shapes" + " --unlabelled test" * (role == "refiner")]
    if role == "tracker":
        runs = [f"zoo run METHOD --dataset shapes --track {name}"]
    elif role not in ("method", "module", "stage"):
        slot = "extra" if role == "loss" else ROLES[role].slot
        runs.append(f"zoo run METHOD --dataset shapes --use {slot}={name}    (in another method)")
    return [f"pip install -e ./{name}", *runs, f"zoo plugin check {name}"]
