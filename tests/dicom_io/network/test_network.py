"""The listener's guards, and TLS in both directions, on real sockets."""

import io
import ipaddress
import select
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE, build_context, evt
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu_primitives import P_DATA

from dicom_io.network.internals import keep_responses
from dicom_io.network.receive import Acceptor, Listener
from dicom_io.network.send import Peer, Rejected, Unreachable, connect, echo
from dicom_io.network.sockets import client_context, server_context
from dicom_io.network.status import Status
from tests.support.servers import LOOPBACK, program, wait_until
from tests.support.studies import encoded

MR = [build_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)]


@contextmanager
def listener(**acceptor):
    kept = []
    running = Listener(
        Acceptor(host=LOOPBACK, port=0, ae_title="CINEBEAT", **acceptor),
        lambda data, caller: kept.append((caller, data)) or Status.SUCCESS,
    )

    def peer(calling="PACS", called="CINEBEAT", **options):
        return Peer(
            ae_title=called,
            host=LOOPBACK,
            port=running.port,
            calling_ae_title=calling,
            timeout_seconds=10,
            **options,
        )

    try:
        yield peer, kept
    finally:
        running.stop()


@pytest.fixture
def image(scan, tmp_path):
    (tmp_path / "image").write_bytes(encoded(scan.images[0]))
    return tmp_path / "image"


def test_it_stores_the_bytes_that_were_sent(image):
    with listener() as (peer, kept):
        echo(peer())
        with connect(peer(), MR) as connection:
            connection.store(image)
    assert kept[0][0] == "PACS"
    assert kept[0][1][-30_000:] == image.read_bytes()[-30_000:]


def test_the_file_starts_as_pynetdicom_would_write_it(image):
    with listener() as (peer, kept), connect(peer(), MR) as connection:
        connection.store(image)
    meta = create_file_meta(
        sop_class_uid=uid.MRImageStorage,
        sop_instance_uid=pydicom.dcmread(image).SOPInstanceUID,
        transfer_syntax=uid.ExplicitVRLittleEndian,
    )
    assert kept[0][1].startswith(bytes(128) + b"DICM" + encode_file_meta(meta) + b"\x08\x00")


@pytest.mark.parametrize("pdu_bytes", [0, 50, 16382])
def test_stores_and_echoes_share_an_association_whatever_the_pdu_size(scan, pdu_bytes):
    with listener() as (peer, kept):
        contexts = [*MR, build_context("1.2.840.10008.1.1")]
        association = AE().associate(
            LOOPBACK,
            peer().port,
            contexts,
            "CINEBEAT",
            pdu_bytes,
            evt_handlers=[(evt.EVT_CONN_OPEN, keep_responses)],
        )
        for number, sent in enumerate(scan.images[:3]):
            assert association.send_c_store(sent, msg_id=300 + number).Status == 0
            assert association.send_c_echo().Status == 0
        association.release()
        assert association.is_released
    received = [pydicom.dcmread(io.BytesIO(data)) for _, data in kept]
    assert [r.PixelData for r in received] == [sent.PixelData for sent in scan.images[:3]]


def store_command():
    values = {
        0x0002: b"1.2.840.10008.5.1.4.1.1.4\0",
        0x0100: b"\1\0",
        0x0110: b"\7\0",
        0x0800: b"\0\0",
        0x1000: b"1.02.x",
    }
    return b"".join(struct.pack("<HHI", 0, n, len(value)) + value for n, value in values.items())


@contextmanager
def sent_in_one_pdu(peer, fragments):
    """`fragments` are a presentation context, a control byte and a value."""
    association = AE().associate(LOOPBACK, peer.port, MR, "CINEBEAT")
    primitive = P_DATA()
    primitive.presentation_data_value_list = [[n, bytes([c]) + v] for n, c, v in fragments]
    association.dul.send_pdu(primitive)
    yield association
    association.abort()


def test_a_message_may_be_cut_anywhere_and_share_a_pdu():
    command = store_command()
    fragments = [(1, 1, command[:11]), (1, 3, command[11:]), (1, 0, b"abc"), (1, 2, b"def")]
    with listener() as (peer, kept), sent_in_one_pdu(peer(), fragments):
        wait_until(lambda: kept, 10)
    assert kept[0][1].endswith(b"abcdef")
    assert b"1.02.x" in kept[0][1]


@pytest.mark.parametrize(
    "fragments",
    [
        [(1, 2, b"data with no command")],
        [(1, 3, b"no command at all")],
        [(1, 3, store_command()), (1, 0, b"half"), (1, 3, store_command()), (1, 2, b"rest")],
        [(1, 3, store_command()), (3, 2, b"another context")],
        [(3, 3, store_command()), (3, 2, b"a context that was not accepted")],
    ],
)
def test_a_broken_message_aborts_and_keeps_nothing(fragments):
    with listener() as (peer, kept):
        with sent_in_one_pdu(peer(), fragments) as association:
            wait_until(lambda: association.is_aborted, 10)
        echo(peer())
    assert kept == []


def test_only_listed_callers_who_call_our_name_get_in():
    callers = [
        ("PACS", None),
        ("MR1", ipaddress.ip_network(LOOPBACK)),
        ("MR2", ipaddress.ip_network("127.0.0.9")),
    ]
    with listener(callers=callers) as (peer, _):
        echo(peer("PACS"))
        echo(peer("MR1"))
        for stranger in (peer("MR2"), peer("OTHER"), peer(called="ARCHIVE")):
            with pytest.raises(Unreachable, match="rejected"):
                echo(stranger)


def test_a_lossless_syntax_is_preferred():
    with listener() as (peer, _):
        offered = [
            uid.JPEGBaseline8Bit,
            uid.JPEG2000,
            uid.ImplicitVRLittleEndian,
            uid.ExplicitVRLittleEndian,
        ]
        association = AE().associate(
            LOOPBACK, peer().port, [build_context(uid.MRImageStorage, offered)], "CINEBEAT"
        )
        assert association.accepted_contexts[0].transfer_syntax == [uid.ExplicitVRLittleEndian]
        association.release()


def test_associations_are_limited():
    with (
        listener(max_associations=1) as (peer, _),
        connect(peer(), MR),
        pytest.raises(Unreachable, match="rejected"),
    ):
        echo(peer())


def test_objects_are_limited_before_they_fill_memory(scan, image):
    with listener(max_object_bytes=20_000) as (peer, kept):
        with connect(peer(), MR) as connection, pytest.raises(Rejected, match="0xA700"):
            connection.store(image)
        scan.images[0].PixelData = bytes(12_000_000)
        image.write_bytes(encoded(scan.images[0]))
        with connect(peer(), MR) as connection, pytest.raises(Unreachable):
            connection.store(image)
        echo(peer())
    assert kept == []


def test_tls_needs_a_signed_certificate_on_both_sides(image, certificates):
    ca, (own, key), (forged, forged_key) = certificates
    with (
        listener(tls=server_context(own, key, ca)) as (peer, kept),
        socket.create_connection((LOOPBACK, peer().port)),
    ):
        with connect(peer(tls=client_context(ca, own, key)), MR) as connection:
            connection.store(image)
        for tls in (
            None,
            client_context(ca, None, None),
            client_context(ca, forged, forged_key),
            client_context(forged, own, key),
        ):
            with pytest.raises(Unreachable):
                echo(peer(tls=tls))
    assert len(kept) == 1


def test_port_checks_use_up_no_associations():
    with listener(max_associations=2) as (peer, _):
        before = threading.active_count()
        for _ in range(6):
            socket.create_connection((LOOPBACK, peer().port)).close()
        wait_until(lambda: answers_echo(peer()), 15)
        wait_until(lambda: threading.active_count() <= before, 15)


@pytest.mark.parametrize("start", [b"", b"\x01\x00\x00"], ids=["silent", "stalled"])
def test_a_connection_that_names_no_caller_holds_no_place(start, image, monkeypatch):
    monkeypatch.setattr("dicom_io.network.admission.MAX_UNNAMED", 20)
    with ExitStack() as connections, listener(max_associations=1) as (peer, kept):
        silent = []
        for _ in range(24):
            silent.append(socket.create_connection((LOOPBACK, peer().port), 10))
            connections.enter_context(silent[-1]).sendall(start)
        with connect(peer(), MR) as connection:
            connection.store(image)
        wait_until(lambda: len(select.select(silent, [], [], 0)[0]) >= 4, 10)
    assert len(kept) == 1


def answers_echo(peer):
    try:
        echo(peer)
    except Unreachable:
        return False
    return True


def test_a_pdu_is_limited_by_its_stated_length():
    with listener() as (peer, _), socket.create_connection((LOOPBACK, peer().port), 10) as sender:
        sender.sendall(struct.pack(">BBL", 1, 0, 1 << 31))
        assert sender.recv(1) == b""


def test_an_association_may_carry_more_than_one_object_may_hold(scan, image):
    scan.images[0].PixelData = bytes(1_500_000)
    image.write_bytes(encoded(scan.images[0]))
    with listener(max_object_bytes=2_000_000) as (peer, kept), connect(peer(), MR) as connection:
        for _ in range(6):
            connection.store(image)
    assert len(kept) == 6


@pytest.mark.parametrize(
    "sop_class",
    ["1.3.46.670589.11.0.0.12.2", "1.3.12.2.1107.5.9.1", uid.HangingProtocolStorage],
    ids=["Philips", "Siemens", "of no patient"],
)
def test_an_object_of_no_use_is_acknowledged_and_stops_no_sender(sop_class, scan, tmp_path):
    scan = scan.copy(slice(1))
    scan.images[3].SOPClassUID = sop_class
    files = sorted(scan.write(tmp_path).iterdir())
    with listener() as (peer, kept):
        address = "-aec", "CINEBEAT", LOOPBACK, str(peer().port)
        command = [program("dcmsend"), "--no-uid-checks", *address, *files]
        subprocess.run(command, check=True, capture_output=True)
    classes = [pydicom.dcmread(io.BytesIO(data)).SOPClassUID for _, data in kept]
    assert classes == [uid.MRImageStorage] * (len(files) - 1)
