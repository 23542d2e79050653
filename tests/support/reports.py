"""Reads structured reports with plain pydicom."""


def walk(item):
    for child in item.get("ContentSequence", []):
        yield child
        yield from walk(child)


def name_of(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning


def groups(report):
    """Each measurement group's items, by its tracking identifier."""
    found = (item for item in walk(report) if name_of(item) == "Measurement Group")
    return {group.ContentSequence[0].TextValue: list(group.ContentSequence) for group in found}


def numbers(items):
    """By code, unit and cardiac phase."""
    found = {}
    for item in (item for item in items if item.ValueType == "NUM"):
        value = item.MeasuredValueSequence[0]
        modifiers = [
            child.ConceptCodeSequence[0].CodeValue
            for child in item.get("ContentSequence", [])
            if child.ValueType == "CODE"
        ]
        phase = "ED" if "416190007" in modifiers else "ES" if "416430001" in modifiers else None
        key = (
            item.ConceptNameCodeSequence[0].CodeValue,
            value.MeasurementUnitsCodeSequence[0].CodeValue,
            phase,
        )
        found.setdefault(key, []).append(float(value.NumericValue))
    return found


def intervals(items):
    """Each number that has limits, as the number's unit and value, then the limits."""
    found = set()
    for item in (item for item in items if item.ValueType == "NUM"):
        limits = [child for child in item.get("ContentSequence", []) if "90%" in name_of(child)]
        values = [each.MeasuredValueSequence[0] for each in (item, *limits)]
        (unit,) = {value.MeasurementUnitsCodeSequence[0].CodeValue for value in values}
        if limits:
            found.add((unit, *(float(value.NumericValue) for value in values)))
    return found


def texts(report):
    return " | ".join(item.TextValue for item in walk(report) if item.ValueType == "TEXT")


def lv_ef(report):
    return numbers(walk(report))["8811-2", "%", None][0]


def evidence(report):
    return {
        (series.SeriesInstanceUID, item.ReferencedSOPInstanceUID)
        for series in report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    }


def predecessor(report):
    series = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
