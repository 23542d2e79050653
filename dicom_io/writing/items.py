"""The content items of a structured report.

highdicom's own classes check and copy each item many times, which for some hundreds of items takes
longer than all the other objects together. Most of an item is codes, so those are encoded once.
"""

from collections.abc import Iterable
from functools import cache

from pydicom.dataset import Dataset

from dicom_io.writing.datasets import Element, element, encoded, item
from pipeline.measurements import Code

CONTAINS, MODIFIES, PROPERTY = "CONTAINS", "HAS CONCEPT MOD", "HAS PROPERTIES"
CONTEXT = "HAS OBS CONTEXT"


@cache
def _coded(keyword: str, code: Code) -> Element:
    concept = item(
        CodeValue=code.value, CodingSchemeDesignator=code.scheme, CodeMeaning=code.meaning
    )
    return encoded(keyword, [concept])


@cache
def _head(relationship: str, value_type: str, name: Code) -> tuple[Element, ...]:
    return (
        element("RelationshipType", relationship),
        element("ValueType", value_type),
        _coded("ConceptNameCodeSequence", name),
    )


def text(name: Code, value: str, relationship: str = CONTAINS) -> Dataset:
    return item(*_head(relationship, "TEXT", name), TextValue=value)


def code(name: Code, value: Code, relationship: str = CONTAINS) -> Dataset:
    return item(*_head(relationship, "CODE", name), _coded("ConceptCodeSequence", value))


def uid(name: Code, value: str, relationship: str) -> Dataset:
    return item(*_head(relationship, "UIDREF", name), UID=value)


def image(name: Code, reference: Dataset) -> Dataset:
    return item(*_head(CONTAINS, "IMAGE", name), encoded("ReferencedSOPSequence", [reference]))


def number(
    name: Code, value: float, unit: str, *children: Dataset, relationship: str = CONTAINS
) -> Dataset:
    units = Code(unit, "UCUM", "no units" if unit == "1" else unit)
    measured = item(_coded("MeasurementUnitsCodeSequence", units), NumericValue=f"{value:.10g}")
    below = [element("ContentSequence", list(children))] if children else []
    return item(*_head(relationship, "NUM", name), *below, MeasuredValueSequence=[measured])


@cache
def _template(identifier: str) -> Element:
    named = item(MappingResource="DCMR", TemplateIdentifier=identifier)
    return encoded("ContentTemplateSequence", [named])


def container(name: Code, children: Iterable[Dataset], template: str | None = None) -> Dataset:
    return item(
        *_head(CONTAINS, "CONTAINER", name),
        *([_template(template)] if template else []),
        ContinuityOfContent="SEPARATE",
        ContentSequence=list(children),
    )
