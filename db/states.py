"""The kinds and states that rows can have. Their values are what SQL stores."""

from enum import IntEnum, StrEnum, auto


class JobKind(StrEnum):
    """`ANALYSE` and `CORRECT` make a prediction; `REVIEW` and `NOTICE` write objects for one."""

    ANALYSE = auto()
    CORRECT = auto()
    REVIEW = auto()
    NOTICE = auto()


class JobStatus(StrEnum):
    """A job that made a prediction has that prediction's status."""

    QUEUED = auto()
    RUNNING = auto()
    FAILED = auto()
    ANALYSED = auto()
    REFUSED = auto()
    PROPOSED = auto()
    """It waits for a reviewer, beside a revision that a person has worked on."""
    SUPERSEDED = auto()
    DONE = auto()
    """It ended without a prediction."""


class Priority(IntEnum):
    INTERACTIVE = 0
    LIVE = 1
    BACKGROUND = 2


class ReviewState(StrEnum):
    UNREVIEWED = auto()
    ACCEPTED = auto()
    REJECTED = auto()


class DeliveryState(StrEnum):
    PENDING = auto()
    SENT = auto()
    REFUSED = auto()
    """The destination does not take its class. It is tried again only if someone asks."""
    CANCELLED = auto()


class OrderState(StrEnum):
    """Of a pull that the service is to carry out."""

    WAITING = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()


class Attention(IntEnum):
    """A place in the worklist, highest first."""

    SETTLED = 0
    WAITING = 10
    REFUSED = 15
    UNREVIEWED = 20
    """A result's urgency is added to it, and gives one of the next ranks but `FAILED`."""
    FLAGGED = 21
    BORDERLINE = 22
    PATTERN = 23
    FAILED = 25
    ABNORMAL = 26
    MISFILED = 30
    """The PACS may hold it under the wrong patient."""


UNSENT = (DeliveryState.PENDING, DeliveryState.REFUSED)
PREDICTING = (JobKind.ANALYSE, JobKind.CORRECT)
ACTIVE = (JobStatus.QUEUED, JobStatus.RUNNING)
UNFINISHED = (*ACTIVE, JobStatus.FAILED)
"""The statuses of a job whose work is still to be done."""
