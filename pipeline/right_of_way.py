"""Lets one thread have the processors, while another's study waits between two of its steps."""

import threading

RIGHT_OF_WAY = threading.RLock()


def give_way() -> None:
    with RIGHT_OF_WAY:
        pass
