"""TensorBoard's event files."""

import shlex
from pathlib import Path

from zoo_core.interfaces.errors import extra
from zoo_core.interfaces.tracking import SCORES, Record, Started, Tracker


class TensorBoard(Tracker):
    def __init__(self, place: str | None) -> None:
        super().__init__(place)
        self._library = extra("torch.utils.tensorboard", "tensorboard")

    def start(self, run: Started) -> str:
        folder = Path(self.place).expanduser() / run.folder.name if self.place else run.folder / "tensorboard"
        # A resumed run gives its earlier epochs again, so TensorBoard is told to drop what it has of them.
        self._writer, self._settings = self._library.SummaryWriter(str(folder), purge_step=0), run.settings
        return f"Follow it with: tensorboard --logdir {shlex.quote(str(folder.parent))}"

    def scalars(self, values: dict[str, float], epoch: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, epoch)
        self._writer.flush()

    def finish(self, result: Record | None) -> None:
        with self._writer:
            if result:
                scores = {f"test/{key}": result[key] for key in SCORES if result[key] is not None}
                settings = {
                    key: each if isinstance(each, int | float) else str(each)
                    for key, each in self._settings.items()
                }
                self._writer.add_hparams(settings, scores, run_name=".")
