"""Salt's external_auth."""

from typing import Any

import salt.auth

from strait_worker import environment
from strait_worker.calls import Call, handler
from strait_worker.errors import Located


@handler
def check(_: Call, eauth: str, username: str, password: str) -> Any:
    """Returns the user's rights, or None if the password is wrong."""
    opts = environment.master_opts()
    # Salt takes the name for a pattern, and would give "a.n" the rights of "ann".
    opts["external_auth"][eauth] = {
        who: rights
        for who, rights in opts["external_auth"][eauth].items()
        if who in (username, "*") or who.endswith("%") or who.startswith("^")
    }
    logins = salt.auth.LoadAuth(opts)
    if f"{eauth}.auth" not in logins.auth:
        raise Located(f"external_auth: {logins.auth.missing_fun_string(f'{eauth}.auth')}")
    load = {"eauth": eauth, "username": username, "password": password}
    return logins.get_auth_list(load) if logins.authenticate_eauth(load) else None
