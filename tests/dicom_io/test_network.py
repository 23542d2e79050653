"""The listener's guards, and TLS in both directions, on real sockets."""

import ipaddress
import socket
from contextlib import contextmanager

import pytest
from pydicom import uid
from pynetdicom import AE, build_context

from dicom_io.receive import Door, Listener, Status
from dicom_io.send import Peer, Rejected, Unreachable, connect, echo
from dicom_io.sockets import client_context, server_context
from tests.support.servers import LOOPBACK
from tests.support.studies import encoded

MR = [build_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)]


@contextmanager
def listener(**door):
    kept = []
    running = Listener(
        Door(host=LOOPBACK, port=0, ae_title="CINEBEAT", **door),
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
