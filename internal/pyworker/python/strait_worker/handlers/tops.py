"""The modules of master_tops."""

from typing import Any

import salt.utils.dictupdate

from strait_worker import environment, faults, paths
from strait_worker.calls import Call, handler
from strait_worker.errors import Located


@handler
def match(_: Call, minion_opts: dict[str, Any]) -> Any:
    """Returns a minion's states by environment. Salt passes over a module that fails, and the minion runs the rest."""
    env = environment.fresh(purpose="tops")
    paths.check(env.opts["master_tops"])
    states: dict[str, Any] = {}
    for name in sorted(env.opts["master_tops"]):  # the order in which Salt loads them
        found = faults.need(env.tops, name, "master_tops module")(opts=minion_opts, grains=minion_opts["grains"])
        if found and not isinstance(found, dict):
            raise Located(f"{name} must return a dict, not a value of the type {type(found).__name__}")
        states = salt.utils.dictupdate.merge(states, found or {}, merge_lists=True)
    return states
