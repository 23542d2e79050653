"""Counts each answer, correction and decision once, in the month in which it was made.

A month's count rests on nothing that was written later, so its figures are final when it ends.
docs/audit.md has the rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from db import chain
from db.audit.records import Numbers, Record, Revision
from db.audit.tally import COMPARED, Change, Tally
from db.results.standing import NO_CINE

_EF = COMPARED.index("lv_ef_percent")
_UNSIGNED: Numbers = (None,) * len(COMPARED)


class Cell(NamedTuple):
    month: str
    scanner: str
    model: str


Cells = defaultdict[Cell, Tally]


def tallies(records: Iterable[Record]) -> dict[Cell, Tally]:
    cells: Cells = defaultdict(Tally)
    for study in records:
        for answers in _exams(study):
            _count_answers(cells, study, answers)
        _count_corrections(cells, study)
        _count_decisions(cells, study)
    return dict(cells)


def _cell(month: str, machine: Revision) -> Cell:
    return Cell(month, machine.scanner, machine.model)


def _exams(study: Record) -> list[list[Revision]]:
    """The machine's answers. Images that come after others have moved away are a new exam."""
    exams: list[list[Revision]] = []
    for answer in sorted(study.revisions.values()):
        month = answer.month
        if answer.corrects or answer.refusal_code == NO_CINE or study.has_moved(answer, month):
            continue
        if not exams or study.has_moved(exams[-1][-1], month):
            exams.append([])
        exams[-1].append(answer)
    return exams


def _settled(answers: Sequence[Revision]) -> Revision:
    """The first answer or, if more images arrived that month, the answer to those."""
    counted = answers[0]
    for later in answers[1:]:
        follows_images = later.actor == chain.SYSTEM and later.month == counted.month
        if follows_images and (counted.refusal_code or not later.refusal_code):
            counted = later
    return counted


def _count_answers(cells: Cells, study: Record, answers: list[Revision]) -> None:
    first = _settled(answers)
    if not study.was_answered_elsewhere(first.month):
        tally = cells[_cell(first.month, first)]
        tally.studies.new += 1
        tally.studies.refused += bool(first.refusal_code)
        tally.studies.turnaround_s.append(first.turnaround_s)
        for values, value in zip(tally.values.values(), first.values, strict=True):
            if value is not None:
                values.first.append(value)
    for model in {answer.model for answer in answers} - {first.model}:
        again = _settled([answer for answer in answers if answer.model == model])
        counts = cells[_cell(again.month, again)].studies
        counts.reanalysed += 1
        counts.reanalysed_refused += bool(again.refusal_code)


def _count_corrections(cells: Cells, study: Record) -> None:
    """Each month's last one, in so far as it differs from an earlier month's."""
    last = {
        each.month: each
        for each in sorted(study.revisions.values())
        if each.corrects
        and not each.refusal_code
        and each.values != study.revisions[each.corrects].values
    }
    counted: dict[int, Numbers] = {}
    for month, corrected in last.items():
        machine, values = study.origin(corrected.id), corrected.values
        earlier, counted[machine.id] = counted.get(machine.id, machine.values), values
        if values in (machine.values, earlier) or study.has_moved(machine, month):
            continue
        counts = cells[_cell(month, machine)].studies
        counts.corrected += 1
        before, after = machine.values[_EF], values[_EF]
        if before is not None and after is not None and after not in (before, earlier[_EF]):
            counts.ef_corrections.append(abs(after - before))


def _count_decisions(cells: Cells, study: Record) -> None:
    """A decision repeats an earlier one if it says the same, on whichever revision."""
    previous = None
    counted: dict[tuple[str, Numbers], Numbers] = {}
    for month, made in study.decisions.items():
        signed, machine = study.revisions[made.prediction_id], study.origin(made.prediction_id)
        answer, label = (machine.model, machine.values), made.label or signed.label
        says = answer, made.accepted and (signed.values, label)
        if says == previous or signed.refusal_code or study.has_moved(machine, month):
            continue
        previous, tally = says, cells[_cell(month, machine)]
        counts = tally.studies
        counts.suggested += bool(machine.label)
        if not made.accepted:
            counts.rejected += 1
            continue
        counts.agreed += bool(machine.label) and label == machine.label
        counts.unchanged += signed.values == machine.values
        counts.edited += signed.values != machine.values
        _count_values(tally, study, machine, signed, counted.get(answer, _UNSIGNED))
        counted[answer] = signed.values


def _count_values(
    tally: Tally, study: Record, machine: Revision, signed: Revision, earlier: Numbers
) -> None:
    """A value that is signed again is no new evidence, and would narrow the limits."""
    for key, before, after, counted in zip(
        COMPARED, machine.values, signed.values, earlier, strict=True
    ):
        values = tally.values[key]
        if after is None or after == counted:
            continue
        if before is None:
            values.supplied += 1
        elif before == after:
            values.unchanged += 1
        else:
            change = Change(machine.id, signed.id, before, after)
            values.add(change, study.intervals.get((machine.id, key)))
