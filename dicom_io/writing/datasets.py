"""Builds datasets from keywords."""

from typing import Any

from pydicom.dataset import Dataset


def filled(dataset: Dataset, values: dict[str, Any]) -> Dataset:
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset
