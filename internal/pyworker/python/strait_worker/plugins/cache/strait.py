"""The cache driver that reads minions' grains, pillars, mine and keys from the master. Other banks stay in localfs.

Salt 3008 has a bank for each kind of data, with a key for each minion. Earlier releases have a bank for each minion.
"""

from typing import Any

import salt.exceptions
from salt.cache import localfs

from strait_worker.master.stream import ask

__func_alias__ = {"list_": "list"}

MINION_BANKS = ("minions", "grains", "pillar", "mine")
KEY_BANKS = ("keys", "denied_keys")


def init_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"cachedir": kwargs.get("cachedir") or globals()["__opts__"]["cachedir"]}


def get_storage_id(kwargs: dict[str, Any]) -> tuple[str, str]:
    return "strait", init_kwargs(kwargs)["cachedir"]


def _is_masters(bank: str, key: str | None = None) -> bool:
    """Modules such as Vault's keep their own data in and beneath a minion's bank."""
    if bank.startswith("minions/"):
        return bank.count("/") == 1 and key in (None, "data", "mine")
    return bank.partition("/")[0] in MINION_BANKS + KEY_BANKS


def _keys(bank: str, minion: str = "") -> list[dict[str, str]]:
    return [key for key in ask("keys.find", id=minion) if (key["state"] == "denied") == (bank == "denied_keys")]


def _pillar(minion: str) -> Any:
    """Returns None without the right to the pillar, since Salt asks for it whenever it wants the grains."""
    try:
        return ask("minions.pillar", id=minion, cached=True)
    except salt.exceptions.AuthorizationError:
        return None


def _fetch(bank: str, key: str) -> Any:
    if bank == "keys":
        return next(({"state": found["state"], "pub": found["pub"]} for found in _keys(bank, key)), None)
    if bank == "denied_keys":
        return [found["pub"] for found in _keys(bank, key)]
    minion, kind = (bank.partition("/")[2], key) if bank.startswith("minions/") else (key, bank)
    if kind == "mine":
        return ask("minions.mine", id=minion)
    grains = ask("minions.grains", id=minion)
    if grains is None or kind == "grains":
        return grains
    if kind == "data":
        return {"grains": grains, "pillar": _pillar(minion)}
    return _pillar(minion) if kind == "pillar" else None


def fetch(bank: str, key: str, cachedir: str) -> Any:
    return (_fetch(bank, key) or {}) if _is_masters(bank, key) else localfs.fetch(bank, key, cachedir)


def list_(bank: str, cachedir: str) -> Any:
    if bank in KEY_BANKS:
        return [key["id"] for key in _keys(bank)]
    if bank in MINION_BANKS:
        return ask("minions.match", tgt="*")
    return ["data", "mine"] if _is_masters(bank) else localfs.list_(bank, cachedir)


def contains(bank: str, key: str | None, cachedir: str) -> Any:
    if not _is_masters(bank, key):
        return localfs.contains(bank, key, cachedir)
    if bank in KEY_BANKS:
        return key is None or bool(_keys(bank, key))
    minion = bank.partition("/")[2] or key
    return minion is None or ask("minions.grains", id=minion) is not None


def updated(bank: str, key: str, cachedir: str) -> Any:
    return None if _is_masters(bank, key) else localfs.updated(bank, key, cachedir)


def _refuse_change(bank: str, key: str | None) -> None:
    if _is_masters(bank, key):
        raise salt.exceptions.SaltCacheError(f"Python cannot change the master's bank {bank}; call a cache runner")


def store(bank: str, key: str, data: Any, cachedir: str) -> None:
    _refuse_change(bank, key)
    localfs.store(bank, key, data, cachedir)


def flush(bank: str, key: str | None = None, cachedir: str | None = None) -> Any:
    _refuse_change(bank, key)
    return localfs.flush(bank, key, cachedir)
