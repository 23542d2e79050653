"""`cinebeat users`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from worker.cli.common import Config, actor, settings_from, site_from
from worker.cli.terminal import console, print_table

if TYPE_CHECKING:
    from db.users.directory import Person

app = typer.Typer(no_args_is_help=True, help="Manage the worklist's accounts.")

Role = Literal["reviewer", "auditor", "administrator"]
FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


def _new_password_hash(from_stdin: bool) -> str:
    from worker.web.passwords import MIN_LENGTH, hash_password

    if from_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    if len(password) < MIN_LENGTH:
        raise typer.BadParameter(f"the password needs at least {MIN_LENGTH} characters")
    return hash_password(password)


@app.command()
def add(
    name: str,
    role: Annotated[Role, typer.Option()],
    password_stdin: FromStdin = False,
    config: Config = None,
) -> None:
    """Add an account. Its name goes on the reports that it verifies."""
    from db.users import add_user
    from db.users.names import is_name

    if not is_name(name):
        raise typer.BadParameter(
            "a name has up to 64 letters, digits, spaces and .'@-_, and is not "
            "system, directory or unknown"
        )
    password_hash = _new_password_hash(password_stdin)
    with site_from(config).database.write() as session:
        add_user(session, name, role, password_hash, actor())
    console.print(f"Added {name} as {role}.")


@app.command("list")
def list_users(config: Config = None) -> None:
    """List the accounts."""
    from db.users import all_users

    with site_from(config).database.read() as session:
        found = all_users(session)
    columns = {
        "Name": [user.name for user in found],
        "Role": [user.role for user in found],
        "Enabled": ["yes" if user.enabled else "no" for user in found],
    }
    if any(user.in_directory for user in found):
        columns["In the directory as"] = [user.full_name or "" for user in found]
    print_table(list(columns), list(zip(*columns.values(), strict=True)))


@app.command()
def password(name: str, password_stdin: FromStdin = False, config: Config = None) -> None:
    """Set a new password. It also unlocks and enables the account, and revokes its tokens."""
    from db.users import set_password

    password_hash = _new_password_hash(password_stdin)
    with site_from(config).database.write() as session:
        set_password(session, name, password_hash, actor())
    console.print(f"Changed the password of {name}, who is now logged out.")


@app.command()
def role(name: str, role: Role, config: Config = None) -> None:
    """Change an account's role."""
    from db.users import set_role

    with site_from(config).database.write() as session:
        set_role(session, name, role, actor())
    console.print(f"Changed the role of {name}, who is now logged out, to {role}.")


@app.command()
def disable(name: str, config: Config = None) -> None:
    """Stop an account from logging in, and revoke its tokens."""
    from db import users

    with site_from(config).database.write() as session:
        users.disable(session, name, actor())
    console.print(f"Disabled {name}, who is now logged out.")


def _in_directory(config: Config, name: str) -> Person:
    from worker.settings import ConfigError
    from worker.web.directory import DirectoryAway, look_up

    if (directory := settings_from(config).web.directory) is None:
        raise ConfigError("web.directory: no directory is set")
    try:
        person = look_up(directory, name)
    except DirectoryAway as error:
        raise ConfigError(f"web.directory: {error}") from error
    if person is None:
        raise typer.BadParameter(
            f"{directory.people} has no one person whose {directory.name_attribute} is {name}"
        )
    role = f"is {person.role}" if person.role else "has no role: disabled, or in no group"
    console.print(f"In the directory, {person.name} signs as {person.full_name}, and {role}.")
    return person


@app.command()
def find(name: str, config: Config = None) -> None:
    """Show what the directory says of a person. It needs no password of theirs."""
    _in_directory(config, name)


@app.command()
def link(name: str, config: Config = None) -> None:
    """Hand a local or disabled account over to the directory's person of that name."""
    from db.users import hand_over
    from db.users.directory import admit

    person = _in_directory(config, name)
    with site_from(config).database.write() as session:
        hand_over(session, name, actor())
        admit(session, person)
    console.print(f"The directory now decides on {name}, who is logged out and unlocked.")


@app.command()
def token(name: str, config: Config = None) -> None:
    """Print a new API token, which acts with that account's role. It is shown only once."""
    from db.users import add_token

    with site_from(config).database.write() as session:
        number, secret = add_token(session, name, actor())
    console.print(f"Token {number} acts as {name}. Send it as `Authorization: Bearer`:")
    print(secret)


@app.command()
def tokens(config: Config = None) -> None:
    """List the API tokens."""
    from db.users import all_tokens, token_id

    with site_from(config).database.read() as session:
        rows = [(token_id(t.token_hash), t.user, t.created_at) for t in all_tokens(session)]
    print_table(["ID", "Name", "Made (UTC)"], rows)


@app.command()
def revoke(
    name: str,
    only: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, all.")] = None,
    config: Config = None,
) -> None:
    """Revoke an account's API tokens."""
    from db.users import revoke_tokens

    with site_from(config).database.write() as session:
        count = revoke_tokens(session, name, only, actor())
    console.print(f"Revoked {count} token(s) of {name}.")
