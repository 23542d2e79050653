"""An archive that is reached by DICOMweb: STOW-RS, QIDO-RS and WADO-RS (PS3.18)."""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from urllib3.exceptions import InvalidHeader, NewConnectionError
from urllib3.util import Retry

from dicom_io.network.archive import UNIQUE_KEYS, Keep, Level, nothing
from dicom_io.network.send import (
    CLASS_NOT_SUPPORTED,
    CONNECT_SECONDS,
    ClassRefused,
    NotSent,
    Rejected,
    Throttled,
    Unreachable,
    decompressed,
)
from dicom_io.tolerance import tolerant

PAGE = 200
"""Some archives refuse a higher limit."""
SYNTAX_NOT_SUPPORTED = 0xC122
DEFAULT_PAUSE_SECONDS = 5
UNDEFINED_LENGTH = 0xFFFFFFFF
JSON = "application/dicom+json"
AS_STORED = (("application/dicom", "*"),)
MORE_RESULTS = "additional results"
"""In the Warning header of a page that is not the last (PS3.18, 8.3.4.4)."""


@dataclass(frozen=True, kw_only=True)
class WebPeer:
    url: str
    timeout_seconds: float = 60
    authorization: str | None = field(default=None, repr=False)
    """The value of that header."""
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None


def _pause_s(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    except InvalidHeader:
        return DEFAULT_PAUSE_SECONDS


class _Session(requests.Session):
    """Talks to the configured address alone: it uses no proxy, and follows no redirect."""

    def __init__(self, peer: WebPeer) -> None:
        super().__init__()
        self.trust_env, self.verify = False, str(peer.ca) if peer.ca else True
        if peer.certificate:
            self.cert = (str(peer.certificate), str(peer.key or peer.certificate))
        if peer.authorization:
            self.headers["Authorization"] = peer.authorization
        self.headers["Accept"] = JSON
        self.last = requests.Response()

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client sets it without the port
        if JSON in request.headers["Accept"]:
            request.headers["Accept"] = JSON  # Orthanc logs an error for each list of types
        response = self.last = super().send(request, **options | {"allow_redirects": False})
        status = response.status_code
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            raise Throttled(_pause_s(response))
        if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            raise Rejected(f"it redirects (HTTP {status}); set url to the service's own address")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise Rejected(f"it denies access (HTTP {status}); check the token or password")
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
            raise Unreachable(f"it answered with HTTP {status}")
        return response


@contextmanager
def _explained() -> Iterator[None]:
    """The libraries' own messages quote the URL, and with it a patient's id."""
    try:
        yield
    except Unreachable, Rejected, MemoryError:
        raise
    except requests.HTTPError as error:
        status = error.response.status_code if error.response is not None else "error"
        raise Rejected(f"it answered with HTTP {status}") from None
    except requests.exceptions.SSLError:
        raise Unreachable("TLS failed; check tls, and its certificate's host name") from None
    except requests.exceptions.JSONDecodeError:
        raise Rejected("its answer is not DICOMweb; check url") from None
    except requests.RequestException as error:
        reason = getattr(next(iter(error.args), None), "reason", None)
        if isinstance(error, requests.ConnectTimeout) or isinstance(reason, NewConnectionError):
            raise NotSent("no connection could be made; check url") from None
        raise Unreachable("the connection broke, or it did not answer in time") from None
    except Exception:  # pydicom answers damaged input with errors of almost any type
        raise Unreachable("its answer is damaged, or is not DICOMweb") from None


def _dataset(answer: Mapping[str, Any], keywords: Collection[str]) -> Dataset:
    """An attribute that is malformed is left out."""
    dataset = Dataset()
    for tag in (f"{Tag(keyword):08X}" for keyword in keywords):
        try:
            dataset.update(Dataset.from_json({tag: answer[tag]}))
        except KeyError, TypeError, ValueError:
            continue
    return dataset


def _is_cut_short(dataset: Dataset) -> bool:
    """A reply with no length can end anywhere, and pydicom reads what there is."""
    if dataset.get("SOPClassUID") == uid.KeyObjectSelectionDocumentStorage:
        return "ContentSequence" not in dataset
    pixels = dataset.get_item("PixelData")
    if not isinstance(pixels, RawDataElement):
        return pixels is None
    return pixels.length not in (UNDEFINED_LENGTH, len(pixels.value or b""))


class WebConnection:
    def __init__(self, peer: WebPeer, session: _Session) -> None:
        self._session = session
        timeout = min(CONNECT_SECONDS, peer.timeout_seconds), peer.timeout_seconds
        self.client = DICOMwebClient(peer.url, session, permissive_uid=True, timeout=timeout)
        self.client.set_http_retry_params(retry=False)

    def store(self, path: Path) -> None:
        """One object a request, so that each has an answer of its own."""
        dataset = dcmread(path)
        try:
            self._post(dataset)
        except ClassRefused:
            if not dataset.file_meta.TransferSyntaxUID.is_compressed:
                raise
            self._post(decompressed(dataset))

    def _post(self, dataset: Dataset) -> None:
        self._session.last = requests.Response()
        with _explained(), suppress(requests.HTTPError):
            self.client.store_instances([dataset])
        reply, answer = self._session.last, self._answer()
        status = reply.status_code
        reasons = [item.get("FailureReason", 0) for item in answer.get("FailedSOPSequence", ())]
        unsupported = not {CLASS_NOT_SUPPORTED, SYNTAX_NOT_SUPPORTED}.isdisjoint(reasons)
        if unsupported or status == HTTPStatus.UNSUPPORTED_MEDIA_TYPE:
            raise ClassRefused(f"it does not accept {dataset.SOPClassUID.name}")
        if reasons:
            raise Rejected(f"it answered with failure reason 0x{reasons[0] or 0:04X}")
        stored = {
            i.get("ReferencedSOPInstanceUID") for i in answer.get("ReferencedSOPSequence", ())
        }
        is_dicomweb = not reply.content or "dicom" in reply.headers.get("Content-Type", "")
        whole = status == HTTPStatus.OK and is_dicomweb
        if not (dataset.SOPInstanceUID in stored or whole):
            raise Rejected(
                f"it answered with HTTP {status}, and does not list the object as stored"
            )

    def _answer(self) -> Dataset:
        """dicomweb-client drops it if the status is 409, or its media type has a parameter."""
        try:
            return Dataset.from_json(self._session.last.json())
        except AttributeError, KeyError, TypeError, ValueError:
            return Dataset()

    def page(
        self, level: Level, match: Mapping[str, str], fields: Sequence[str], offset: int
    ) -> tuple[list[Dataset], bool]:
        """With whether the archive says that there are more."""
        filters, client = dict(match), self.client
        search: Any = {
            "STUDY": client.search_for_studies,
            "SERIES": client.search_for_series,
            "IMAGE": client.search_for_instances,
        }[level]
        above = list(UNIQUE_KEYS.values())[: list(UNIQUE_KEYS).index(level)]
        path = [filters.pop(keyword) for keyword in above]
        with _explained():
            answers = search(
                *path, search_filters=filters, fields=fields, limit=PAGE, offset=offset
            )
            found = [_dataset(answer, {*fields, *match}) for answer in answers]
        return found, MORE_RESULTS in self._session.last.headers.get("Warning", "")

    def series(self, study_uid: str, series_uid: str) -> Iterator[bytes]:
        with _explained():
            for dataset in self.client.iter_series(study_uid, series_uid, AS_STORED):
                if not _is_cut_short(dataset):
                    dataset.save_as(file := io.BytesIO())
                    yield file.getvalue()


@dataclass(frozen=True)
class WebArchive:
    peer: WebPeer

    @contextmanager
    def storing(self, paths: Collection[Path] = ()) -> Iterator[WebConnection]:
        with tolerant(), _Session(self.peer) as session:
            yield WebConnection(self.peer, session)

    _connected = storing

    def refused_classes(self, sop_classes: Collection[str]) -> None:
        with self._connected() as connection:
            connection.page("STUDY", nothing(), (), 0)

    def find(self, level: Level, match: Mapping[str, str], fields: Sequence[str]) -> list[Dataset]:
        """Until a page brings nothing new, since an archive may cut one short and not say so."""
        found, offset, may_be_all = dict[str, Dataset](), 0, False
        with self._connected() as connection:
            while True:
                try:
                    page, more = connection.page(level, match, fields, offset)
                except Rejected:
                    if may_be_all:  # some refuse an offset past the end
                        return list(found.values())
                    raise
                may_be_all = not more and len(page) != PAGE
                known, offset = len(found), offset + len(page)
                found |= {str(each.get(UNIQUE_KEYS[level])): each for each in page}
                if len(found) > known:
                    continue
                if not may_be_all:
                    raise Rejected("it has more matches than it will list")
                return list(found.values())

    def retrieval(self) -> str:
        return "WADO-RS"

    def retrieve(self, study_uid: str, series_uid: str, keep: Keep) -> None:
        with self._connected() as connection:
            for file in connection.series(study_uid, series_uid):
                keep(file)
