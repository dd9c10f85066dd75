"""The rows of a `datasets.Dataset` or a Parquet file as records."""

from pathlib import Path
from typing import Any

import datasets
import pyarrow
from pyarrow import parquet

from esc_models.core.errors import InputError
from esc_models.data.formats.objects import Records
from esc_models.data.formats.records import check_row_count, check_size, with_plain_keys

_MEDIA = (datasets.Audio, datasets.Image, datasets.Video)


def dataset_records(dataset: Any, source: str) -> Records:
    """Rows count from 0, as the dataset's own indices do."""
    if not isinstance(dataset, datasets.Dataset | datasets.IterableDataset):
        raise InputError(
            f"{source}: expected a path, a Hub name or a Dataset, found {type(dataset).__name__}"
        )
    check_row_count(getattr(dataset, "num_rows", 0), source)
    features = dataset.features or {}
    # Decoding them would take long, and packages that we do not install.
    if media := [name for name, feature in features.items() if isinstance(feature, _MEDIA)]:
        dataset = dataset.remove_columns(media)
    records = []
    for number, row in enumerate(dataset.with_format(None)):
        check_row_count(number + 1, source)
        place = f"{source}, row {number}"
        try:
            records.append((place, _plain(row, features)))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from error
    return records


def parquet_records(file: Path) -> Records:
    try:
        check_size(file.stat().st_size, file)
        with parquet.ParquetFile(file) as opened:
            check_row_count(opened.metadata.num_rows, file)
            batches, size = [], 0
            for batch in opened.iter_batches(1024):
                check_size(size := size + batch.nbytes, f"{file}, unpacked")
                batches.append(batch)
            table = pyarrow.Table.from_batches(batches, opened.schema_arrow)
    except (pyarrow.ArrowException, OSError) as error:
        cause = getattr(error, "strerror", None) or "not a Parquet file, or damaged or cut off"
        raise InputError(f"{file}: {cause}") from error
    # Given no fingerprint, `datasets` would hash the whole table.
    return dataset_records(datasets.Dataset(table, fingerprint="unused"), str(file))


def _plain(value: Any, feature: Any) -> Any:
    """With keys as JSON files' are, and a `ClassLabel`'s names in place of its numbers."""
    if isinstance(feature, datasets.ClassLabel):
        return None if value is None or value < 0 else feature.int2str(value)
    if isinstance(value, list):
        return [_plain(item, getattr(feature, "feature", None)) for item in value]
    if isinstance(value, dict):
        fields = feature if isinstance(feature, dict) else {}
        return with_plain_keys([(k, _plain(v, fields.get(k))) for k, v in value.items()])
    return value
