"""Each event of the log as a sentence, from nothing but the event itself."""

from collections.abc import Callable, Mapping

from db.audit.queries import Row
from worker.audit.changes import counted

TOPICS = {
    "logins": "Logins and lock-outs",
    "accounts": "Account changes",
    "exports": "Exports",
    "views": "Views and searches",
    "decisions": "Corrections and decisions",
    "erasures": "Erasure and expiry",
}
_ACCOUNT_CHANGES = {
    "role": "Changed the role of {user} from {was} to {role}.",
    "password": "Set a new password for {user}.",
    "disabled": "Disabled the account of {user}.",
    "directory": "Handed the account of {user} over to the directory.",
    "full_name": "Changed the full name of {user} from {was} to {full_name}.",
    "removed": "Ended the access of {user}, who no longer has a role in the directory.",
    "restored": "Restored the access of {user}, as {role}.",
    "person": "Gave the account {user} to another person: {full_name}, in place of {was}.",
}
_LOGIN_FAILURES = {
    "password": "wrong password",
    "disabled": "the account is disabled",
    "unknown": "no such account",
    "no_role": "the directory grants no role",
    "name_taken": "the name belongs to a local account",
    "directory_away": "the directory did not answer",
}


def _from(details: Row) -> str:
    return f" from {details['address']}" if details.get("address") else ""


def _at(details: Row) -> str:
    return f" for {details['to']}" if details["to"] else ""


def _account_changed(details: Row) -> str:
    if words := _ACCOUNT_CHANGES.get(details.get("change", "")):
        return words.format_map(details)
    state = "enabled" if details["enabled"] else "disabled"
    return f"Changed the account of {details['user']}: now {details['role']}, {state}."


def _login_failed(details: Row) -> str:
    reason = _LOGIN_FAILURES.get(details.get("reason", ""), details.get("reason"))
    return f"Failed to log in{_from(details)}{f': {reason}' if reason else ''}."


def _locked_out(details: Row) -> str:
    whom = details["user"] or "a name that is no account"
    whom = f"the address {details['address']}" if details["by"] == "address" else whom
    return f"Locked out {whom} for {counted(details['minutes'], 'minute')} after failed logins."


def _listed(details: Row) -> str:
    used = ", ".join(details["filters"]).replace("ranges", "measurement").replace("_", " ")
    return f"a list of {counted(len(details['shown']), 'row')}{used and f', filtered by {used}'}."


def _exported(details: Row) -> str:
    if details.get("what") == "log":
        return "Exported the audit log."
    if "shown" in details:
        return f"Exported {_listed(details)}"
    if "file" in details:
        return f"Downloaded the report of result {details['prediction']}."
    return "Downloaded the study's whole history."


def _viewed(details: Row) -> str:
    if "other" in details:
        return "Compared results {other} and {prediction}.".format_map(details)
    return f"Viewed {'the images of ' * ('file' in details)}result {details['prediction']}."


def _made(verb: str) -> Callable[[Row], str]:
    def words(details: Row) -> str:
        aside = "proposed to a reviewer" if details.get("proposed") else "kept for the record only"
        return f"{verb} result {details['prediction']}{f', {aside}' * (not details['current'])}."

    return words


def _reviewed(details: Row) -> str:
    verb = "Dismissed the proposed" if not details.get("current", True) else details["decision"]
    return f"{verb.capitalize()} result {details['prediction']}."


def _moved(details: Row) -> str:
    where = f"moved to another patient (study {details['to']})" if details["to"] else "came back"
    return f"The images of result {details['prediction']} {where}."


def _pulled(details: Row) -> str:
    sent = "to be delivered" if details["deliver"] else "not to be delivered"
    return f"Asked {details['source']} for studies by {details['asked']}, with results {sent}."


SENTENCES: Mapping[str, Callable[[Row], str]] = {
    "identified": lambda _: "Recorded whose study it is.",
    "received": lambda d: f"Sent {counted(d['instances'], 'image')}.",
    "images_rejected": lambda d: f"The PACS rejected {counted(d['instances'], 'image')}.",
    "analysed": _made("Measured the study as"),
    "refused": _made("Refused the study as"),
    "failed": "Job {job} failed: {error}".format_map,
    "retried": "Asked to try again, as job {job}.".format_map,
    "reanalysis_requested": "Asked for a new analysis, as job {job}.".format_map,
    "correction_requested": "Asked to correct result {prediction}.".format_map,
    "corrected": _made("Made the corrected"),
    "reviewed": _reviewed,
    "retired": "Set aside the proposed result {prediction}.".format_map,
    "moved": _moved,
    "reported": "Wrote the report of result {prediction}.".format_map,
    "delivered": lambda d: f"Delivered {counted(len(d['outputs']), 'object')} to {d['to']}.",
    "resent": "Asked to send result {prediction} again.".format_map,
    "delivery_cancelled": lambda d: f"Cancelled {counted(len(d['outputs']), 'object')}{_at(d)}.",
    "delivery_rerouted": "Rerouted unsent objects from {was} to {to}.".format_map,
    "delivery_retried": lambda d: f"Retried {counted(d['objects'], 'unsent object')}{_at(d)}.",
    "pull_cancelled": "Cancelled pull {order}.".format_map,
    "pull_requested": _pulled,
    "replayed": lambda d: (
        f"Replayed result {d['prediction']}, with {counted(d['differences'], 'difference')}."
    ),
    "viewed": _viewed,
    "searched": lambda d: f"Saw {_listed(d)}",
    "exported": _exported,
    "training_exported": lambda d: f"Exported {counted(len(d['shown']), 'result')} for training.",
    "expired": lambda d: f"Deleted {counted(d['count'], 'expired image')}.",
    "erased": lambda d: f"Erased the study, with {counted(d['files'], 'file')}.",
    "unowned_erased": lambda d: f"Erased {counted(d['files'], 'unowned file')}.",
    "set_aside": lambda d: f"Set aside {counted(d['count'], 'unowned file')}.",
    "login": lambda d: f"Logged in{' by directory' * (d.get('by') == 'directory')}{_from(d)}.",
    "login_failed": _login_failed,
    "locked_out": _locked_out,
    "logout": lambda _: "Logged out.",
    "user_added": "Added the account {user}, as {role}.".format_map,
    "user_changed": _account_changed,
    "token_added": "Made API token {token} for {user}.".format_map,
    "token_revoked": "Revoked API token {token} of {user}.".format_map,
}


def sentence(event: Row) -> str:
    """The log must open even if an event was altered, so one that fits no words is given raw."""
    try:
        return SENTENCES[event["kind"]](event["details"])
    except KeyError, TypeError, ValueError:
        return f"{event['kind']}: {event['details']}"
