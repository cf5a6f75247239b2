"""Runs a runner that the master does not have by itself, such as state.orchestrate or one of the tenant's."""

import contextlib
import contextvars
import copy
import functools
import inspect
import io
import os
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import salt.loader
import salt.pillar
import salt.utils.atomicfile
import salt.utils.event
import salt.utils.state
from salt.loader.lazy import LazyLoader

from strait_worker import environment
from strait_worker.calls import Call, handler
from strait_worker.master import bus, functions, steps
from strait_worker.master.stream import Client, ask

Data = dict[str, Any]

ORCHESTRATE = ("state.orchestrate", "state.orch", "state.sls")


class Runners(LazyLoader):  # type: ignore[misc]
    """Salt's loader of runners, in which one runner that calls another by __salt__ gets the master's own."""

    native: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Any:
        if name in self.native:
            return lambda *args, **kwargs: functions.call("runner", name, args, kwargs)["return"]
        return super().__getitem__(name)


def load_runners(env: environment.Environment) -> Any:
    loader = salt.loader.runner(env.opts, utils=env.utils)
    loader.__class__ = Runners
    return loader


class MastersPillar(Client):
    """What salt.pillar.get_pillar returns. The master compiles the pillar, as it does a minion's."""

    def __init__(
        self,
        opts: Data,
        grains: Data,
        minion_id: str,
        saltenv: str | None = None,
        ext: Any = None,
        funcs: Any = None,
        pillar_override: Data | None = None,
        pillarenv: str | None = None,
        **_: Any,
    ) -> None:
        self.query = {"id": minion_id, "grains": grains, "saltenv": saltenv, "pillarenv": pillarenv}
        self.query["override"] = pillar_override
        self.query["own"] = minion_id == environment.master_opts()["id"]

    def compile_pillar(self, *_: Any, **__: Any) -> Any:
        return ask("minions.pillar", **self.query)


_load_grains = salt.loader.grains


@functools.cache
def _host_grains(master_id: str) -> Any:
    return _load_grains({**environment.master_opts(), "id": master_id})


def host_grains(opts: Data, *_: Any, **__: Any) -> Any:
    """Returns the grains of this machine, which take longer to find than most orchestrations take to start."""
    grains = copy.deepcopy(_host_grains(environment.master_opts()["id"]))
    return {**grains, "id": opts["id"]}


class Printed(io.TextIOBase):
    """Standard output, which goes to whoever follows the runner a line at a time."""

    encoding = "utf-8"

    def __init__(self, call: Call) -> None:
        self._call = call
        self._text = ""

    def write(self, text: str) -> int:
        self._text += text
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self._text = self._text, ""
        if text:
            self._call.ask("print", text=text)


class InheritingThread(threading.Thread):
    """A thread with its starter's __salt__. Salt 3006 to 3008 lose that in salt.parallel_runners, which then fails."""

    def start(self) -> None:
        self._inherited = contextvars.copy_context()
        super().start()

    def run(self) -> None:
        self._inherited.run(super().run)


@contextlib.contextmanager
def replaced(module: ModuleType, name: str, stand_in: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, stand_in)
    try:
        yield
    finally:
        setattr(module, name, original)


@contextlib.contextmanager
def as_salt_run(call: Call) -> Iterator[None]:
    """Makes the changes that suit a runner, and would not suit a pillar."""
    with (
        replaced(salt.pillar, "get_pillar", MastersPillar),
        replaced(salt.loader, "grains", host_grains),
        replaced(threading, "Thread", InheritingThread),
        contextlib.closing(Printed(call)) as printed,
        contextlib.redirect_stdout(printed),
        steps.recorded(),
    ):
        yield


def keep_public_key(opts: Data, minion: str) -> None:
    """Puts a minion's key where runners such as Vault's look for it, to check a signature among their arguments."""
    folder = os.path.join(opts["pki_dir"], "minions")
    os.makedirs(folder, exist_ok=True)
    for key in ask("keys.find", id=minion):
        if key["state"] == "accepted":
            with salt.utils.atomicfile.atomic_open(os.path.join(folder, minion), "w") as file:
                file.write(key["pub"])


@handler
def run(
    call: Call,
    fun: str,
    args: list[Any],
    kwargs: Data,
    loose: list[str],
    jid: str,
    user: str,
    minion: str,
    native: list[str],
) -> Data:
    """Returns {return, success}, or else {unknown} or {misuse} if the runner was not called.

    The keywords in loose are dropped unless the runner takes them. A minion is the one that asks, by peer_run.
    """
    env = environment.fresh(opts={"fun": fun, "arg": args, **({"id": minion} if minion else {})}, purpose="runner")
    runners = env.loader("master_runners", load_runners)
    runners.native = frozenset(native)
    if fun not in runners:
        return {"unknown": runners.missing_fun_string(fun)}
    if fun in ORCHESTRATE:
        kwargs["orchestration_jid"] = jid
    signature = inspect.signature(runners._dict[fun])
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        kwargs = {key: value for key, value in kwargs.items() if key in signature.parameters or key not in loose}
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        return {"misuse": f"{error}; it takes: {signature}"}
    if minion:
        keep_public_key(env.opts, minion)

    tag = f"salt/run/{jid}"
    events = salt.utils.event.NamespacedEvent(bus.MasterEvent(listen=False), tag)
    runners.inject_globals = {"__jid__": jid, "__user__": user, "__tag__": tag, "__jid_event__": events}
    with as_salt_run(call):
        result = runners[fun](*args, **kwargs)
    if isinstance(result, dict) and "data" in result:
        return {"return": result, "success": salt.utils.state.check_result(result["data"])}
    return {"return": result, "success": not env.context.get("retcode")}
