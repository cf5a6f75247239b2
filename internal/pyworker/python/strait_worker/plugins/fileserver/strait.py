"""A fileserver backend that asks the master, so that salt:// means its roots and git remotes alike."""

from typing import Any

import salt.fileserver
import salt.utils.gzip_util

from strait_worker.calls import current

__opts__: dict[str, Any] = {}  # Salt fills it

Load = dict[str, Any]


def envs() -> Any:
    return current().ask("files.envs")


def update() -> None:
    """The master follows its sources by itself."""


def find_file(path: str, saltenv: str = "base", **_: Any) -> Load:
    found = None if _ignored(path) else current().ask("files.find", env=saltenv, path=path)
    if not found:
        return {"path": "", "rel": ""}
    stat = [found["mode"], 0, 0, 1, 0, 0, found["size"], found["mtime"], found["mtime"], found["mtime"]]
    return {"path": found["origin"], "rel": path, "stat": stat}


def file_hash(load: Load, fnd: Load) -> Load:
    kind = __opts__["hash_type"]
    return {"hash_type": kind, "hsum": current().ask("files.hash", env=load["saltenv"], path=fnd["rel"], type=kind)}


def serve_file(load: Load, fnd: Load) -> Load:
    data = current().ask("files.read", env=load["saltenv"], path=fnd["rel"], offset=load["loc"])
    if data and load.get("gzip"):
        return {"dest": fnd["rel"], "data": salt.utils.gzip_util.compress(data, load["gzip"]), "gzip": load["gzip"]}
    return {"dest": fnd["rel"], "data": data}


def file_list(load: Load) -> list[str]:
    return list(_list(load, "files"))


def dir_list(load: Load) -> list[str]:
    return list(_list(load, "folders"))


def file_list_emptydirs(load: Load) -> list[str]:
    return list(_list(load, "empty"))


def symlink_list(load: Load) -> dict[str, str]:
    return _list(load, "links")


def _list(load: Load, kind: str) -> dict[str, str]:
    """Returns paths, each with the text of its link if it is one."""
    listed = current().ask("files.list", env=load["saltenv"], kind=kind, prefix=load.get("prefix", "").strip("/"))
    return {path: link for path, link in listed.items() if not _ignored(path)}


def _ignored(path: str) -> bool:
    return any(salt.fileserver.is_file_ignored(__opts__, name) for name in (path, f"/{path}"))
