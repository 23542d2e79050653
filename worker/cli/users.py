"""`cinebeat users`."""

import re
import sys
from typing import Annotated, Literal

import typer

from worker.cli.common import Config, actor, site_from
from worker.cli.terminal import console, print_table

app = typer.Typer(no_args_is_help=True, help="Manage the worklist's accounts.")

Role = Literal["reviewer", "auditor", "administrator"]
FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]
NAME = re.compile(r"\w[\w .'@-]{0,63}")
"""It becomes a DICOM person name, and must not pass for the `system` or a `shell:` actor."""


def _new_password_hash(from_stdin: bool) -> str:
    from worker.web.passwords import MIN_LENGTH, hash_password

    if from_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    if len(password) < MIN_LENGTH:
        raise typer.BadParameter(f"the password needs at least {MIN_LENGTH} characters")
    return hash_password(password)


def _change(config: Config, name: str, **changes: str | None) -> None:
    from db.users import change_user

    with site_from(config).database.write() as session:
        change_user(session, name, actor(), **changes)
    console.print(f"Changed {name}, who is now logged out.")


@app.command()
def add(
    name: str,
    role: Annotated[Role, typer.Option()],
    password_stdin: FromStdin = False,
    config: Config = None,
) -> None:
    """Add an account. Its name goes on the reports that it verifies."""
    from db.users import add_user

    if not NAME.fullmatch(name) or name != name.strip() or name == "system":
        raise typer.BadParameter("a name has up to 64 letters, digits, spaces and .'@-_")
    password_hash = _new_password_hash(password_stdin)
    with site_from(config).database.write() as session:
        add_user(session, name, role, password_hash, actor())
    console.print(f"Added {name} as {role}.")


@app.command("list")
def list_users(config: Config = None) -> None:
    """List the accounts."""
    from db.users import all_users

    with site_from(config).database.read() as session:
        rows = [(u.name, u.role, "yes" if u.password_hash else "no") for u in all_users(session)]
    print_table(["Name", "Role", "Enabled"], rows)


@app.command()
def password(name: str, password_stdin: FromStdin = False, config: Config = None) -> None:
    """Set a new password. It also unlocks and enables the account, and revokes its tokens."""
    _change(config, name, password_hash=_new_password_hash(password_stdin))


@app.command()
def role(name: str, role: Role, config: Config = None) -> None:
    """Change an account's role."""
    _change(config, name, role=role)


@app.command()
def disable(name: str, config: Config = None) -> None:
    """Stop an account from logging in, and revoke its tokens."""
    _change(config, name, password_hash=None)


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
