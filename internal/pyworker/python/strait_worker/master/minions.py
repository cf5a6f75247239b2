"""Which minions there are, and their keys."""

import fnmatch
from collections.abc import Callable
from typing import Any

import salt.key
import salt.utils.minions

from strait_worker.master import functions
from strait_worker.master.stream import Client, ask

Data = dict[str, Any]

FOLDERS = {"accepted": "minions", "pending": "minions_pre", "rejected": "minions_rejected", "denied": "minions_denied"}


def check_minions(self: Any, expr: Any, tgt_type: str = "glob", delimiter: str = ":", *_: Any, **__: Any) -> Data:
    """Unlike Salt's, it raises for a target that cannot be decided, which must not pass for one that matches nothing."""
    minions = ask("minions.match", tgt=expr or "", tgt_type=tgt_type, delimiter=delimiter)
    listed = [] if tgt_type != "list" else expr.split(",") if isinstance(expr, str) else expr
    return {"minions": minions, "missing": sorted(set(listed) - set(minions)), "ssh_minions": False}


def checker(tgt_type: str) -> Callable[..., Data]:
    """Returns the private method for one type of target. Runners and pillars call those too."""

    def check(self: Any, expr: Any, delimiter: object = ":", *_: Any, **__: Any) -> Data:
        return check_minions(self, expr, tgt_type, delimiter if isinstance(delimiter, str) else ":")

    return check


def connected_ids(self: Any, subset: list[str] | None = None, show_ip: bool = False, **_: Any) -> set[Any]:
    connected = {
        minion: address for minion, address in ask("minions.connected").items() if not subset or minion in subset
    }
    return set(connected.items() if show_ip else connected)


def wheel_method(fun: str) -> Callable[..., Any]:
    """Returns a method of Key that changes keys, by the function of the wheel that does the same."""

    def method(self: Any, match: str | None = None, match_dict: Data | None = None, **options: Any) -> Any:
        included = {key: value for key, value in options.items() if key.startswith("include_")}
        if match_dict is not None:
            return functions.call("wheel", f"{fun}_dict", [match_dict], included)["return"]
        return functions.call("wheel", fun, [match], included)["return"]

    return method


class Key(Client):
    ACC, PEND, REJ, DEN = FOLDERS.values()

    def __init__(self, opts: Data, io_loop: Any = None) -> None:
        self.opts = opts

    def list_keys(self) -> dict[str, list[str]]:
        listed: dict[str, list[str]] = {folder: [] for folder in FOLDERS.values()}
        for key in ask("keys.find"):
            listed[FOLDERS[key["state"]]].append(key["id"])
        return listed

    all_keys = list_keys

    def list_status(self, match: str) -> dict[str, list[str]]:
        listed = self.list_keys()
        folder = {"acc": self.ACC, "pre": self.PEND, "un": self.PEND, "rej": self.REJ, "den": self.DEN}
        return next(({name: listed[name]} for start, name in folder.items() if match.startswith(start)), listed)

    def glob_match(self, match: str | list[str], full: bool = False) -> dict[str, list[str]]:
        globs = match.split(",") if isinstance(match, str) else match
        found = {
            folder: [minion for minion in minions if any(fnmatch.fnmatch(minion, glob) for glob in globs)]
            for folder, minions in self.list_keys().items()
        }
        return {folder: minions for folder, minions in found.items() if minions}

    name_match = glob_match

    def key_str(self, match: str) -> Any:
        return functions.call("wheel", "key.print", [match], {})["return"]

    def finger(self, match: str, hash_type: str | None = None) -> Any:
        return functions.call("wheel", "key.finger", [match, hash_type], {})["return"]

    accept = wheel_method("key.accept")
    reject = wheel_method("key.reject")
    delete_key = wheel_method("key.delete")


def install() -> None:
    salt.key.Key = Key
    # Salt's modules hold the class itself, and it has methods for rights that need no master.
    matcher = salt.utils.minions.CkMinions
    matcher.check_minions, matcher.connected_ids = check_minions, connected_ids
    matcher._pki_minions = lambda self: check_minions(self, "*")["minions"]
    matcher._all_minions = lambda self, *_, **__: check_minions(self, "*")
    for tgt_type in (
        *("glob", "list", "pcre", "grain", "grain_pcre", "pillar", "pillar_pcre", "pillar_exact"),
        *("ipcidr", "nodegroup", "compound", "compound_pillar_exact"),
    ):
        setattr(matcher, f"_check_{tgt_type}_minions", checker(tgt_type))
