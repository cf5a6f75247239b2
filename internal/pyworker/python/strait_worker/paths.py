"""Refuses a setting that names a file which the master has and the worker cannot see.

Many of Salt's modules, such as stack and the sdb driver yaml, take a missing file for an empty one. A pillar would then
lack their data, and have no error.
"""

import functools
import os
from typing import Any

import salt.utils.sdb

from strait_worker.errors import Certain

_unseen: set[str] = set()


def install(host_paths: list[str]) -> None:
    """Takes the texts in the tenant's options that name something on the master's machine."""
    _unseen.update(path for path in host_paths if not os.path.exists(path))
    look_up = salt.utils.sdb.sdb_get

    @functools.wraps(look_up)
    def sdb_get(uri: Any, opts: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(uri, str) and uri.startswith("sdb://"):
            check(opts.get(uri.removeprefix("sdb://").partition("/")[0]))
        return look_up(uri, opts, *args, **kwargs)

    salt.utils.sdb.sdb_get = sdb_get


def check(setting: Any) -> None:
    """Raises an exception if a module's setting names such a file."""
    if isinstance(setting, (dict, list)):
        for item in setting.values() if isinstance(setting, dict) else setting:
            check(item)
    elif isinstance(setting, str) and setting in _unseen:
        if os.path.isabs(setting):
            raise Certain(f"the sandbox cannot read {setting}; list its folder in link_roots")
        raise Certain(f"Python does not run in the configuration's folder; give the whole path of {setting}")
