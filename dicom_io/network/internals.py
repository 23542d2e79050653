"""All that reaches past pynetdicom's public interface. Each is for an event of one association."""

from collections.abc import Callable

from pynetdicom.events import Event

POLL_SECONDS = 0.0002
AWAITING_REQUEST = "Sta2"


def shorten_polling(event: Event) -> None:
    """pynetdicom sleeps 1 ms between PDUs. That makes 300 images take 0.9 s, and not 0.6 s."""
    event.assoc.dul._run_loop_delay = POLL_SECONDS


def check_reads(event: Event, check: Callable[[int], None]) -> None:
    """`check` gets the length of each read beforehand, and ends the connection with an `OSError`.

    pynetdicom buffers a PDU of any stated length, up to 4 GiB, before it raises an event.
    """
    if connection := event.assoc.dul.socket:
        read = connection.recv

        def checked(nr_bytes: int) -> bytearray:
            check(nr_bytes)
            return read(nr_bytes)

        connection.recv = checked  # type: ignore[method-assign]


def end_if_unused(event: Event) -> None:
    """A port check would keep its threads for 30 s after it closed."""
    dul = event.assoc.dul
    if dul.state_machine.current_state == AWAITING_REQUEST:
        dul.to_user_queue.put(None)  # type: ignore[arg-type]


def keep_responses(event: Event) -> None:
    """A requestor's idle thread can take a quick response from the call that waits for it."""
    dimse, next_message = event.assoc.dimse, event.assoc.dimse.get_msg
    dimse.get_msg = lambda block=False: next_message(True) if block else (None, None)  # type: ignore[method-assign]
