"""Whole `zoo run` commands of this code, beside those of another commit: releases.py COMMIT DATASET [METHOD...]"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ZOO, measure, show

ROOT = Path(__file__).resolve().parents[1]


def main(commit: str, dataset: str, *methods: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, old = Path(name), Path(name, "old")
        archive = subprocess.run(
            ["git", "archive", "--prefix=old/", commit], cwd=ROOT, check=True, capture_output=True
        )
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        paths = {"before": os.pathsep.join(map(str, [old, *old.glob("plugins/*")])), "now": ""}
        for method in methods or ["cegzsl"]:
            seconds = {
                side: measure(
                    [ZOO, "run", method, "--dataset", dataset, "--out", folder / f"{method}-{side}"],
                    PYTHONPATH=path,
                )[0]
                for side, path in paths.items()
            }
            show({"method": method, **seconds, "share": seconds["now"] / seconds["before"]})


if __name__ == "__main__":
    main(*sys.argv[1:])
