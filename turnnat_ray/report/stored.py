"""Reading a run's tables in bounded memory."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from turnnat_ray import storage


def batches(folder: str, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with storage.open_read(storage.join(folder, f"{name}.parquet")) as stream:
        for batch in pq.ParquetFile(stream).iter_batches(columns=columns):
            yield pa.Table.from_batches([batch])
