"""What a run keeps of its test set, under `test/`: each row's outcome, and what the plots are drawn from."""

import numpy as np
import torch
from safetensors.numpy import save

from zoo_core.data.splits import Sample
from zoo_core.evaluation.metrics import Marking
from zoo_core.experiments.folder import RunFolder
from zoo_core.experiments.protocol import Trained
from zoo_core.experiments.result import FORMAT
from zoo_core.interfaces.progress import Progress
from zoo_core.training.seeds import derive, seeded

PLOTTED_CLASSES, PLOTTED_ROWS = 8, 40


def write_test_outputs(
    folder: RunFolder, trained: Trained, rows: np.ndarray, exam: Sample, marking: Marking
) -> None:
    _, unseen, seen = marking.curve()
    outputs = {
        "row": rows,
        "label": marking.labels,
        "prediction": marking.verdicts.predictions(trained.calibration),
    }
    outputs |= {"curve_unseen": unseen, "curve_seen": seen} | _flattened(trained, exam)
    arrays = {key: np.ascontiguousarray(value) for key, value in outputs.items()}
    folder.write("test/outputs.safetensors", save(arrays, {"format": str(FORMAT)}))


@torch.no_grad()
def _flattened(trained: Trained, exam: Sample) -> dict[str, np.ndarray]:
    """Real and synthetic embeddings of a few unseen classes, on their two leading principal components."""
    model = trained.model
    classes = np.unique(exam.labels[exam.labels >= model.sizes.seen])[:PLOTTED_CLASSES]
    if "generator" not in model.parts or not len(classes):
        return {}
    rows = np.concatenate([np.flatnonzero(exam.labels == each)[:PLOTTED_ROWS] for each in classes])
    real = torch.cat([outputs["embedding"] for outputs in model.embed(exam.inputs[rows], Progress())])
    labels = exam.labels[rows]
    with seeded(derive(model.seed, "plot"), model.device):
        made = model.parts.generator.synthesise(
            trained.data.class_vectors, torch.from_numpy(labels).to(model.device)
        )
        both = torch.cat([real, model.parts.embed(made)["embedding"]]).cpu()
        axes = torch.pca_lowrank(both, min(6, *both.shape))[2][:, :2]
    flat = torch.nn.functional.pad((both - both.mean(0)) @ axes, (0, 2 - axes.shape[1])).numpy()
    return {"flat_label": labels, "flat_real": flat[: len(rows)], "flat_synthetic": flat[len(rows) :]}
