"""RunnerClient and WheelClient. The master decides whether a function is its own, or runs in another worker."""

import functools
from collections.abc import Sequence
from typing import Any

import salt.loader
import salt.runner
import salt.utils.args
import salt.wheel

from strait_worker.master import bus, steps
from strait_worker.master.stream import Client, ask
from strait_worker.options import master_opts

Data = dict[str, Any]

# The fields of Salt's low data that are not arguments of its function.
NOT_ARGUMENTS = {"fun", "arg", "args", "kwarg", "kwargs", "client", "username", "password", "eauth", "token", "key"}


def call(table: str, fun: str, args: Sequence[Any], kwargs: Data, wait: bool = True) -> Data:
    """Returns the report that Salt's event about the call has. Unless it waits, the report has only the jid."""
    named = {key: value for key, value in kwargs.items() if not key.startswith("__")}
    report: Data = ask("functions.call", table=table, fun=fun, args=args, kwargs=named, wait=wait, step=steps.running())
    return report


class FunctionClient(Client):
    client = ""
    tag_prefix = ""

    def __init__(self, opts: Data, context: Data | None = None) -> None:
        self.opts = opts
        self.context = context or {}
        self.event = bus.MasterEvent(opts=opts, listen=False)

    def _call(self, fun: str, arg: Sequence[Any] | None, kwarg: Data | None, wait: bool = True) -> Data:
        no_parse = self.opts.get("no_parse", [])
        args, kwargs = salt.utils.args.parse_input(arg or [], condition=False, no_parse=no_parse)
        return call(self.client, fun, args, {**kwargs, **(kwarg or {})}, wait)

    def _call_low(self, fun: str, low: Data, wait: bool = True) -> Data:
        kwargs = {key: value for key, value in low.items() if key not in NOT_ARGUMENTS}
        kwargs.update(low.get("kwarg") or low.get("kwargs") or {})
        return self._call(fun, low.get("arg") or low.get("args"), kwargs, wait)

    def _tag(self, report: Data) -> str:
        return f"salt/{self.tag_prefix}/{report['jid']}"

    def cmd(
        self,
        fun: str,
        arg: Sequence[Any] | None = None,
        pub_data: Data | None = None,
        kwarg: Data | None = None,
        print_event: bool = True,
        full_return: bool = False,
    ) -> Any:
        report = self._call(fun, arg, kwarg)
        return report if full_return else report["return"]

    def low(self, fun: str, low: Data, print_event: bool = True, full_return: bool = False) -> Any:
        report = self._call_low(fun, low)
        return report if full_return else report["return"]

    def asynchronous(self, fun: str, low: Data, *_: Any, **__: Any) -> Data:
        report = self._call_low(fun, low, wait=False)
        return {"tag": self._tag(report), "jid": report["jid"]}

    def cmd_async(self, low: Data) -> Data:
        return self.asynchronous(low["fun"], low)


@functools.cache
def signatures() -> Any:
    opts = master_opts()
    return salt.loader.runner(opts, utils=salt.loader.utils(opts))


class RunnerClient(FunctionClient):
    client = "runner"
    tag_prefix = "run"

    @property
    def functions(self) -> Any:
        """Salt looks here for a runner's parameters."""
        return signatures()

    def cmd_sync(self, low: Data, timeout: float | None = None, full_return: bool = False) -> Any:
        report = self._call_low(low["fun"], low)
        return {"tag": f"{self._tag(report)}/ret", "data": report} if full_return else report["return"]

    def run(self, full_return: bool = False) -> Any:
        return self.cmd(self.opts["fun"], self.opts.get("arg"), full_return=full_return)


class WheelClient(FunctionClient):
    client = tag_prefix = "wheel"

    @property
    def functions(self) -> Data:
        """Salt looks here for a function that takes a saltenv, and none of the master's does."""
        return {}

    def cmd_sync(self, low: Data, timeout: float | None = None, full_return: bool = False) -> Data:
        report = self._call_low(low["fun"], low)
        return {"tag": self._tag(report), "data": report}

    def call_func(self, fun: str, print_event: bool = True, full_return: bool = False, **kwargs: Any) -> Any:
        return self.low(fun, kwargs, full_return=full_return)


def install() -> None:
    salt.runner.RunnerClient = salt.runner.Runner = RunnerClient
    salt.wheel.WheelClient = salt.wheel.Wheel = WheelClient
