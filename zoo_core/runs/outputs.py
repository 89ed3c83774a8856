"""What a run keeps of its test set, under `test/`: each row's outcome, and what the plots are drawn from."""

import numpy as np
import torch
from safetensors.numpy import save

from zoo_core.evaluation.metrics import Evaluation
from zoo_core.interfaces.data import Inputs, Labelled
from zoo_core.interfaces.progress import Progress
from zoo_core.model.seeds import derive, seeded
from zoo_core.runs.folder import RunFolder
from zoo_core.runs.protocol import Trained
from zoo_core.runs.result import FORMAT

PLOTTED_CLASSES, PLOTTED_ROWS, COMPONENTS = 8, 40, 32


def write_test_outputs(
    folder: RunFolder, trained: Trained, rows: np.ndarray, test_rows: Labelled[Inputs], evaluation: Evaluation
) -> None:
    _, unseen, seen = evaluation.curve()
    outputs = {
        "row": rows,
        "label": evaluation.labels,
        "prediction": evaluation.predictions.at(trained.fitted.calibration),
    }
    outputs |= {"curve_unseen": unseen, "curve_seen": seen} | _projected(trained, test_rows)
    outputs |= {} if evaluation.confidence is None else {"confidence": evaluation.confidence}
    arrays = {key: np.ascontiguousarray(value) for key, value in outputs.items()}
    folder.write("test/outputs.safetensors", save(arrays, {"format": str(FORMAT)}))


@torch.no_grad()
def _projected(trained: Trained, test_rows: Labelled[Inputs]) -> dict[str, np.ndarray]:
    """Real and synthetic embeddings of a few unseen classes, on their leading principal components."""
    model = trained.fitted.model
    truth = test_rows.labels.numpy()
    classes = np.unique(truth[truth >= model.sizes.seen])[:PLOTTED_CLASSES]
    if "generator" not in model.parts or not len(classes):
        return {}
    rows = np.concatenate([np.flatnonzero(truth == each)[:PLOTTED_ROWS] for each in classes])
    real = torch.cat(
        [model(batch)["embedding"] for batch in model.batches(test_rows.inputs[rows], Progress())]
    )
    labels = truth[rows]
    with seeded(derive(model.seed, "plot"), model.device):
        made = model.parts.generator.synthesise(
            trained.data.class_vectors, torch.from_numpy(labels).to(model.device)
        )
        both = torch.cat([real, model.parts.embed(made)["embedding"]]).cpu()
        axes = torch.pca_lowrank(both, min(COMPONENTS, *both.shape))[2]
    flat = torch.nn.functional.pad((both - both.mean(0)) @ axes, (0, max(0, 2 - axes.shape[1]))).numpy()
    return {"flat_label": labels, "flat_real": flat[: len(rows)], "flat_synthetic": flat[len(rows) :]}
