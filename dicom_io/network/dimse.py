"""An archive that is reached by C-STORE, C-FIND, and C-GET or C-MOVE."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.status import code_to_category

from dicom_io.network.archive import Keep, Level
from dicom_io.network.receive import LOSSLESS, MOVE_ID
from dicom_io.network.send import (
    UNCOMPRESSED,
    Connection,
    Peer,
    Rejected,
    Unreachable,
    associated,
    connect,
    contexts_for,
)
from dicom_io.network.status import Status

VERIFICATION = "1.2.840.10008.1.1"
FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
"""The Study Root information model."""
RETRIEVED_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.KeyObjectSelectionDocumentStorage,
)
RETRIEVED_SYNTAXES = (*LOSSLESS, uid.HTJ2KLossless, uid.JPEG2000, uid.JPEGExtended12Bit)
"""Each has a context of its own, so that an archive can send what it has without converting it."""
UNKNOWN_MOVE_DESTINATION = 0xA801


def _identifier(level: Level, match: Mapping[str, str], fields: Sequence[str] = ()) -> Dataset:
    identifier = Dataset()
    if not all(value.isascii() for value in match.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in {**dict.fromkeys(fields), **match, "QueryRetrieveLevel": level}.items():
        setattr(identifier, keyword, value)
    return identifier


def _accepted(association: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in association.accepted_contexts}


def _answers(service: str, responses: Iterable[tuple[Dataset, Dataset | None]]) -> list[Dataset]:
    found: list[Dataset] = []
    for response, identifier in responses:
        if (status := response.get("Status")) is None:
            break
        if (category := code_to_category(status)) in ("Success", "Warning"):
            return found
        if status == UNKNOWN_MOVE_DESTINATION:
            raise Rejected("it does not know our AE title as a C-MOVE destination")
        if category != "Pending":
            raise Rejected(f"it answered {service} with status 0x{status:04X}")
        if identifier is not None:
            found.append(identifier)
    raise Unreachable(f"it aborted {service}, or did not answer in time")


@dataclass(frozen=True)
class DimseArchive:
    peer: Peer
    retrieve_by: Literal["auto", "get", "move"] = "auto"

    def storing(self, paths: Collection[Path]) -> AbstractContextManager[Connection]:
        return connect(self.peer, contexts_for(paths))

    def refused_classes(self, sop_classes: Collection[str]) -> set[str]:
        contexts = [build_context(each, [*UNCOMPRESSED]) for each in (VERIFICATION, *sop_classes)]
        with connect(self.peer, contexts) as connection:
            connection.echo()
            return {each for each in sop_classes if not connection.syntaxes(each)}

    def find(self, level: Level, match: Mapping[str, str], fields: Sequence[str]) -> list[Dataset]:
        with associated(self.peer, [build_context(FIND, [*UNCOMPRESSED])]) as association:
            if FIND not in _accepted(association):
                raise Rejected("it does not offer Study Root C-FIND")
            query = _identifier(level, match, fields)
            return _answers("C-FIND", association.send_c_find(query, FIND))

    def retrieval(self) -> str:
        with self._retrieving() as association:
            return "C-GET" if self._gets(association) else "C-MOVE"

    def retrieve(self, study_uid: str, series_uid: str, keep: Keep) -> None:
        errors: list[Exception] = []

        def on_store(event: Event) -> Status:
            try:
                keep(event.encoded_dataset())
            except Exception as error:  # pynetdicom would only log it
                errors.append(error)
                return Status.OUT_OF_RESOURCES
            return Status.SUCCESS

        with self._retrieving() as association:
            query = _identifier(
                "SERIES", {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
            )
            if not self._gets(association):
                ours = self.peer.calling_ae_title
                _answers("C-MOVE", association.send_c_move(query, ours, MOVE, MOVE_ID))
                return
            association.bind(evt.EVT_C_STORE, on_store)
            try:
                _answers("C-GET", association.send_c_get(query, GET))
            finally:
                if errors:
                    raise errors[0]

    def _retrieving(self) -> AbstractContextManager[Association]:
        models = {"auto": (GET, MOVE), "get": (GET,), "move": (MOVE,)}[self.retrieve_by]
        classes = RETRIEVED_CLASSES if GET in models else ()
        contexts = [build_context(model, [*UNCOMPRESSED]) for model in models]
        contexts += [build_context(c, syntax) for c in classes for syntax in RETRIEVED_SYNTAXES]
        return associated(self.peer, contexts, [build_role(c, scp_role=True) for c in classes])

    def _gets(self, association: Association) -> bool:
        accepted = _accepted(association)
        if GET in accepted and any(context.as_scp for context in association.accepted_contexts):
            return True
        if MOVE in accepted:
            return False
        wanted = (
            "C-GET or C-MOVE" if self.retrieve_by == "auto" else f"C-{self.retrieve_by.upper()}"
        )
        raise Rejected(f"it does not offer Study Root {wanted}")
