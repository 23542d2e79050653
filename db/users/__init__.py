"""Accounts, and the ways in which they are logged in."""

from db.users.accounts import add_user, all_users, disable, hand_over, set_password, set_role
from db.users.credentials import (
    Login,
    add_token,
    all_tokens,
    find_login,
    find_token,
    log_in,
    log_out,
    revoke_tokens,
    token_id,
)
from db.users.names import ROLES

__all__ = [
    "ROLES",
    "Login",
    "add_token",
    "add_user",
    "all_tokens",
    "all_users",
    "disable",
    "find_login",
    "find_token",
    "hand_over",
    "log_in",
    "log_out",
    "revoke_tokens",
    "set_password",
    "set_role",
    "token_id",
]
