"""The schema. Times are UTC, from the database's clock."""

from db.tables.base import Base
from db.tables.deliveries import Delivery
from db.tables.events import ChainHead, Event, Mention
from db.tables.installation import Heartbeat, Installation
from db.tables.jobs import Job
from db.tables.predictions import Document, MeasuredValue, Output, Prediction
from db.tables.pulls import Pull, PullOrder
from db.tables.rejections import Rejection
from db.tables.reviews import Review
from db.tables.studies import Instance, Study
from db.tables.users import ApiToken, LoginAttempt, LoginSession, User

__all__ = [
    "ApiToken",
    "Base",
    "ChainHead",
    "Delivery",
    "Document",
    "Event",
    "Heartbeat",
    "Installation",
    "Instance",
    "Job",
    "LoginAttempt",
    "LoginSession",
    "MeasuredValue",
    "Mention",
    "Output",
    "Prediction",
    "Pull",
    "PullOrder",
    "Rejection",
    "Review",
    "Study",
    "User",
]
