"""The master's opts: Salt's defaults, under the tenant's settings, under what the worker must decide."""

import functools
import os
import pickle
import socket
import sys
from typing import Any

import salt.config
import salt.utils.user

from strait_worker import signing

PLUGINS = os.path.join(os.path.dirname(__file__), "plugins")

_opts: dict[str, Any] = {}


def load(settings: dict[str, Any]) -> None:
    home, tenant = settings["home"], settings["options"]
    own_modules = [*tenant.get("module_dirs", []), settings["synced_modules"]]
    extension_modules = tenant.get("extension_modules") or os.path.join(home, "extmods")
    overrides = {
        "id": f"{socket.gethostname()}_master",
        "user": salt.utils.user.get_user(),
        **tenant,
        "root_dir": home,
        "conf_file": os.path.join(home, "master"),
        "config_dir": home,
        "cachedir": os.path.join(home, "cache"),
        "pki_dir": os.path.join(home, "pki"),
        "sock_dir": os.path.join(home, "sock"),
        "module_dirs": [*own_modules, PLUGINS],  # Salt prefers the last
        "utils_dirs": [
            *(os.path.join(folder, name) for folder in reversed(own_modules) for name in ("utils", "_utils")),
            *tenant.get("utils_dirs", []),
            os.path.join(extension_modules, "utils"),
        ],
        "fileserver_backend": ["strait"],
        "file_client": "local",
        "cache": "strait",
        "keys.cache_driver": "strait",
        "pillar.cache_driver": None,
        "memcache_expire_seconds": 0,  # or one caller would get what another may see
    }
    _opts.update(salt.config.apply_master_config(overrides))
    # Salt has put these two under root_dir.
    _opts["extension_modules"] = extension_modules
    sys.path[:0] = filter(os.path.isdir, _opts["utils_dirs"])
    os.makedirs(_opts["cachedir"], exist_ok=True)
    if "vault" in _opts:
        signing.make_keys(_opts["pki_dir"])


@functools.cache
def _pickled() -> bytes:
    # An sdb module may call back, which it can only do within a call.
    opts = pickle.loads(pickle.dumps(_opts))
    salt.config.apply_sdb(opts)
    return pickle.dumps(opts)


def master_opts() -> dict[str, Any]:
    """Returns a deep copy of the opts, with sdb:// values looked up."""
    opts: dict[str, Any] = pickle.loads(_pickled())
    return opts
