"""A receiver on loopback that can misbehave, and a sender."""

import io
import threading

import highdicom as hd
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.sr.coding import Code
from pynetdicom import AE, build_context, evt

from db.queue import studies
from dicom_io.network.receive import Acceptor, Listener
from dicom_io.network.send import Peer, connect
from dicom_io.network.sockets import configure_socket
from tests.support.servers import LOOPBACK
from tests.support.studies import encoded
from worker.cli.demo import free_port
from worker.ingest.folders import files_under
from worker.ingest.intake import Intake

RESULT_CLASSES = (
    uid.SegmentationStorage,
    uid.ParametricMapStorage,
    uid.SecondaryCaptureImageStorage,
    uid.Comprehensive3DSRStorage,
    uid.EncapsulatedPDFStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.KeyObjectSelectionDocumentStorage,
)


class Pacs:
    """`answer` gets each event and its dataset, and returns the status."""

    def __init__(self, ae_title="PACS", classes=RESULT_CLASSES, tls=None, syntaxes=None):
        self.port, self.ae_title, self._classes, self._tls = free_port(), ae_title, classes, tls
        self.received, self.raw, self._syntaxes = [], [], syntaxes
        self.answer = lambda event, dataset: 0
        self.closing = threading.Event()

    @property
    def destination(self):
        return {"ae_title": self.ae_title, "host": LOOPBACK, "port": self.port}

    def start(self):
        self._ae = AE(self.ae_title)
        self._ae.maximum_pdu_size = 1 << 20
        for sop_class in (*self._classes, "1.2.840.10008.1.1"):
            self._ae.add_supported_context(sop_class, self._syntaxes)
        handlers = [(evt.EVT_C_STORE, self._store), (evt.EVT_CONN_OPEN, configure_socket)]
        self._ae.start_server((LOOPBACK, self.port), False, self._tls, handlers)
        return self

    __enter__ = start

    def stop(self):
        self._ae.shutdown()

    def __exit__(self, *_):
        self.closing.set()
        self.stop()

    def _store(self, event):
        data = event.encoded_dataset()
        dataset = pydicom.dcmread(io.BytesIO(data))
        self.raw.append(data)
        status = self.answer(event, dataset)
        if status == 0 or status >> 12 == 0xB:
            self.received.append(dataset)
        return status

    def of_class(self, sop_class):
        return [dataset for dataset in self.received if dataset.SOPClassUID == sop_class]

    @property
    def reports(self):
        return self.of_class(uid.Comprehensive3DSRStorage)

    @property
    def segs(self):
        return self.of_class(uid.SegmentationStorage)


def jpeg_movie(folder):
    """The least that an archive takes for a colour movie in JPEG Baseline."""
    dataset, frames = pydicom.Dataset(), [io.BytesIO(), io.BytesIO()]
    for frame, colour in zip(frames, ("red", "teal"), strict=True):
        Image.new("RGB", (16, 16), colour).save(frame, "JPEG", subsampling="4:2:2")
    dataset.update(
        {
            "SOPClassUID": uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
            **{f"{level}InstanceUID": uid.generate_uid() for level in ("Study", "Series", "SOP")},
            **{"PatientID": "MOVIE", "Rows": 16, "Columns": 16, "NumberOfFrames": 2},
            **{"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0},
            **{"SamplesPerPixel": 3, "PlanarConfiguration": 0},
            "PhotometricInterpretation": "YBR_FULL_422",
            "PixelData": encapsulate([frame.getvalue() for frame in frames]),
        }
    )
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    dataset.save_as(folder / "movie.dcm", enforce_file_format=True)
    return folder / "movie.dcm"


def rejection_note(images, code):
    """As a PACS would send it, with this DCM code as its title."""
    title = Code(code, "DCM", "As the PACS words it")
    note = hd.ko.KeyObjectSelectionDocument(
        evidence=images,
        content=hd.ko.KeyObjectSelection(title, images),
        series_instance_uid=uid.generate_uid(),
        series_number=99,
        sop_instance_uid=uid.generate_uid(),
        instance_number=1,
        manufacturer="A PACS",
    )
    return encoded(note)


def through_listener(bench, folder):
    """The files as the store holds them, after a C-STORE of each in its own syntax."""
    listener = Listener(
        Acceptor(host=LOOPBACK, port=0, ae_title="CINEBEAT"), Intake(bench.site).take
    )
    files = files_under(folder)
    metas = map(pydicom.filereader.read_file_meta_info, files)
    kinds = {(meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) for meta in metas}
    peer = Peer(ae_title="CINEBEAT", host=LOOPBACK, port=listener.port, calling_ae_title="SCANNER")
    try:
        with connect(peer, [build_context(*kind) for kind in kinds]) as connection:
            for file in files:
                connection.store(file)
    finally:
        listener.stop()
    with bench.read() as session:
        return [bench.site.store.path(sha256) for sha256 in studies.instance_hashes(session, 1)]
