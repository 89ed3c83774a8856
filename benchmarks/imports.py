"""`zoo data import` on tables of 1 GB, beside plain reads of them: imports.py [GIGABYTES]

Each side is a new process, and its least time of three counts. The data is made up, with 768 features a row.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from common import ZOO, measure, show

WIDTH, CLASSES = 768, 100
CSV_READS = {
    "polars": "import polars; table = polars.read_csv(path)",
    "pyarrow": "import pyarrow.csv; pyarrow.csv.read_csv(path)",
}
PARQUET_READS = {
    "polars": "import polars; table = polars.read_parquet(path)",
    "pyarrow": "import pyarrow.parquet; pyarrow.parquet.read_table(path)",
}

# bytes a number, and how the table is written
FILES: dict[str, tuple[float, Callable[[np.ndarray, Path], None]]] = {
    "columns.csv": (10.9, lambda values, path: pl.from_numpy(values).write_csv(path)),
    "columns.parquet": (
        4,
        lambda values, path: pl.from_numpy(values).write_parquet(path, compression="snappy"),
    ),
    "lists.parquet": (
        4,
        lambda values, path: (
            pl.Series("vector", values).arr.to_list().to_frame().write_parquet(path, compression="snappy")
        ),
    ),
}


def compare(name: str, gigabytes: float, folder: Path) -> None:
    size, write = FILES[name]
    rows, path, rng = int(gigabytes * 1e9 / size / WIDTH), folder / name, np.random.default_rng(0)
    write(rng.standard_normal((rows, WIDTH), dtype=np.float32), path)
    (folder / "labels.txt").write_text("\n".join(f"c{row % CLASSES}" for row in range(rows)))
    classes = pl.from_numpy(rng.random((CLASSES + 10, 20)))
    classes.with_columns(name=pl.Series([f"c{row}" for row in range(len(classes))])).write_csv(
        folder / "classes.csv"
    )

    def plain(code: str) -> float:
        return measure([sys.executable, "-c", f"path = {str(path)!r}; {code}"], 3)[0]

    def imported() -> tuple[float, float]:
        shutil.rmtree(folder / "out", ignore_errors=True)
        files = ["--features", path, "--labels", folder / "labels.txt", "--classes", folder / "classes.csv"]
        return measure([ZOO, "data", "import", folder / "out", *files])

    reads = CSV_READS if path.suffix == ".csv" else PARQUET_READS
    times = {f"{library}_s": plain(code) for library, code in reads.items()}
    matrix = (
        "table['vector'].list.to_array(768).to_numpy()" if "lists" in name else "table.to_numpy(order='c')"
    )
    seconds, memory = min(imported() for _ in range(3))
    show(
        {
            "file": name,
            "file_gb": path.stat().st_size / 1e9,
            **times,
            "into_an_array_s": plain(f"{reads['polars']}; {matrix}"),
        }
        | {
            "import_s": seconds,
            "ratio": seconds / min(times.values()),
            "peak_gb": memory,
            "array_gb": rows * WIDTH * 4 / 1e9,
        }
    )


if __name__ == "__main__":
    for each in FILES:
        with tempfile.TemporaryDirectory() as place:
            compare(each, float(sys.argv[1]) if sys.argv[1:] else 1.0, Path(place))
