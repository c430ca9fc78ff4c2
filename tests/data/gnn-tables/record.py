"""Writes the tables beside it as pandas 3.0, PyArrow 25 and NumPy do. The tests need none of those.

They all hold one graph: the edges 0-1, 2-1 and 1-2, and the features (1, 0.5), (2, -8) and (4, 16).
"""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd  # type: ignore[import-untyped, import-not-found, unused-ignore]
import pyarrow as pa  # type: ignore[import-untyped, import-not-found, unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-untyped, import-not-found, unused-ignore]

HERE = Path(__file__).parent
NAMES = ["ann", "007", "a name, with 'quotes' and é"]
ROWS = [[1, 0.5], [2, -8], [4, 16]]


def write(name: str, columns: dict[str, object], **options: object) -> None:
    pq.write_table(pa.table(columns), HERE / f"{name}.parquet", store_schema=False, **options)


write("edges", {"dst": pa.array([1, 1, 2], pa.int32()), "cost": [0.5, 2, 3], "src": pa.array([0, 2, 1], pa.uint8())})
write("text_edges", {"from": [NAMES[0], NAMES[2], NAMES[1]], "to": [NAMES[1], NAMES[1], NAMES[2]]}, compression="gzip")
write("list", {"embedding": ROWS, "id": [0, 1, 2]}, compression="zstd", row_group_size=2)
write("text_list", {"name": NAMES, "x": pa.array(ROWS, pa.list_(pa.float32(), 2)), "y": [1, None, 0]})
write("ragged", {"x": [[1, 0.5], [2, -8, 3], [4, 16]]})
write("null", {"a": [1, None, 4], "b": [0.5, -8, 16]})
write("empty", {"src": pa.array([], pa.int64()), "dst": pa.array([], pa.int64())})
write("wide", {f"f{i}": [i, i + 0.5, -i] for i in range(300)}, write_statistics=False, use_dictionary=False)
frame = pd.DataFrame({"a": np.int16([4, 1, 2]), "b": [Decimal("16.0"), Decimal("0.5"), Decimal("-8.0")]}, [2, 0, 1])
frame.to_parquet(HERE / "pandas.parquet")
np.savez_compressed(HERE / "edges.npz", edge_index=np.array([[0, 2, 1], [1, 1, 2]]), x=np.asfortranarray(ROWS))
