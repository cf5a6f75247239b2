"""LocalClient, which runs jobs on minions."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import salt.client
import salt.utils.args

from strait_worker.master import bus, steps
from strait_worker.master.stream import Client, Stream, ask
from strait_worker.options import master_opts

Data = dict[str, Any]
Words = str | Sequence[str]

# The keywords that the master takes for a job. Salt's others concern only its own client.
JOB_FIELDS = (
    *("tgt_type", "delimiter", "timeout", "gather_job_timeout", "subset", "batch", "batch_wait", "failhard"),
    *("ret", "ret_config", "ret_kwargs", "metadata", "module_executors", "executor_opts"),
)
POLL_SECONDS = 0.2


class Job:
    """A job that has been asked for. It has no jid if its target matched no minion."""

    def __init__(self, tgt: Words, fun: Words, arg: Iterable[Any], kwarg: Data | None, options: Data) -> None:
        fields = {name: options[name] for name in JOB_FIELDS if options.get(name)}
        fields.update(tgt=tgt, fun=fun, arg=salt.utils.args.condition_input(arg, kwarg))
        self.stream = Stream("jobs.run", job={**fields, "async": options.get("unwatched", False)}, step=steps.running())
        self.early: list[Data] = []  # of the minions that were left out before the job was published
        self.published: Data = {}
        for item in self.stream:
            if "minions" in item:
                self.published = item
                break
            self.early.append(item)

    def outcomes(self, block: bool = True) -> Iterator[Data | None]:
        """Yields {id, state, jid, result} for each minion. Unless it blocks, it yields None while there is none."""
        with contextlib.closing(self.stream):
            yield from self.early
            while (item := self.stream.next(None if block else 0)) or not self.stream.ended:
                if item is None or "minions" not in item:
                    yield item

    def __iter__(self) -> Iterator[Data]:
        return filter(None, self.outcomes())


def brief(result: Data) -> Data:
    return {"ret": result.get("return"), **{key: result[key] for key in ("out", "retcode", "jid") if key in result}}


def as_returns(outcomes: Iterable[Data | None], options: Data) -> Iterator[Data | None]:
    """Gives outcomes the form that Salt's iterators yield."""
    for outcome in outcomes:
        if outcome is None:
            yield None
        elif (result := outcome["result"]) is None:
            # A minion that the job was not even sent to must never pass for one that succeeded.
            if options.get("expect_minions") or outcome["state"] in ("missing", "skipped"):
                yield {outcome["id"]: {"failed": True}}
        elif options.get("raw"):
            yield {"tag": f"salt/job/{outcome['jid']}/ret/{outcome['id']}", "data": result}
        else:
            yield {outcome["id"]: {**brief(result), **(result if options.get("_cmd_meta") else {})}}


def as_printed(outcomes: Iterable[Data], options: Data) -> Iterator[Data]:
    """Gives outcomes the form that the salt command prints, in which a silent minion has a text for its return."""
    for outcome in outcomes:
        if outcome["result"] is not None:
            yield from filter(None, as_returns([outcome], options))
        elif options.get("expect_minions", True):
            yield {outcome["id"]: {"out": "no_return", "ret": outcome["excuse"], "retcode": 1}}


class LocalClient(Client):
    """Each method has the parameters of Salt's, in their order. The master always chooses the jid."""

    def __init__(self, c_path: str = "", mopts: Data | None = None, *_: Any, **__: Any) -> None:
        self.opts = mopts or master_opts()
        self.event = bus.MasterEvent(opts=self.opts, listen=False)
        self._watched: dict[str, Job] = {}  # by jid, from run_job

    def destroy(self) -> None:
        self.event.destroy()
        while self._watched:
            self._watched.popitem()[1].stream.close()

    def run_job(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        timeout: float | None = None,
        jid: str = "",
        kwarg: Data | None = None,
        listen: bool = False,
        **options: Any,
    ) -> Data:
        job = Job(
            tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, timeout=timeout, unwatched=not listen)
        )
        if listen and job.published:
            self._watched[job.published["jid"]] = job
        else:
            job.stream.close()
        return job.published

    def cmd_async(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        kwarg: Data | None = None,
        **options: Any,
    ) -> Any:
        return self.run_job(tgt, fun, arg, tgt_type, ret, kwarg=kwarg, **options).get("jid", 0)

    def cmd(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        full_return: bool = False,
        kwarg: Data | None = None,
        **options: Any,
    ) -> Data:
        job = Job(tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, timeout=timeout))
        returns: Data = dict.fromkeys(job.published.get("minions", ()), False)
        for one in as_printed(job if job.published else (), options):
            returns.update({minion: data if full_return else data["ret"] for minion, data in one.items()})
        return returns

    def cmd_cli(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        verbose: bool = False,
        kwarg: Data | None = None,
        **options: Any,
    ) -> Iterator[Data]:
        job = Job(tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, timeout=timeout))
        yield from as_printed(job, options) if job.published else [{}]

    def cmd_iter(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Data | None = None,
        **options: Any,
    ) -> Iterator[Data | None]:
        job = Job(tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, timeout=timeout))
        if not job.published or options.get("yield_pub_data"):
            yield job.published
        if job.published:
            yield from as_returns(job.outcomes(options.get("block", True)), options)

    def cmd_iter_no_block(self, *args: Any, **options: Any) -> Iterator[Data | None]:
        return self.cmd_iter(*args, **options, block=False)

    def cmd_full_return(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        timeout: float | None = None,
        tgt_type: str = "glob",
        ret: str = "",
        verbose: bool = False,
        kwarg: Data | None = None,
        **options: Any,
    ) -> Data:
        job = Job(tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, timeout=timeout))
        results = {outcome["id"]: outcome["result"] for outcome in job if outcome["result"] is not None}
        return {
            minion: {**brief(result), "success": result.get("success", False)} for minion, result in results.items()
        }

    def cmd_subset(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Data | None = None,
        subset: int = 3,
        cli: bool = False,
        **options: Any,
    ) -> Any:
        options.update(tgt_type=tgt_type, ret=ret, kwarg=kwarg, subset=options.pop("sub", subset))
        return self.cmd_cli(tgt, fun, arg, **options) if cli else self.cmd(tgt, fun, arg, **options)

    def cmd_batch(
        self,
        tgt: Words,
        fun: Words,
        arg: Iterable[Any] = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Data | None = None,
        batch: str | int = "10%",
        **options: Any,
    ) -> Iterator[Data]:
        options.setdefault("failhard", self.opts.get("failhard"))
        for outcome in Job(tgt, fun, arg, kwarg, dict(options, tgt_type=tgt_type, ret=ret, batch=batch)):
            if outcome["result"] is not None and options.get("raw"):
                yield from filter(None, as_returns([outcome], options))
            elif outcome["result"] is not None:
                yield {outcome["id"]: outcome["result"].get("return")}
            elif outcome["jid"] or outcome["state"] == "skipped":  # Salt leaves out those that miss its first ping
                yield {outcome["id"]: {}}

    def _outcomes(self, jid: str, timeout: float | None) -> Iterator[Data]:
        """Yields the outcomes of a job that was started earlier."""
        if jid in self._watched:
            yield from self._watched.pop(jid)
            return
        deadline = time.monotonic() + (self.opts["timeout"] if timeout is None else timeout)
        while True:
            outcomes = ask("jobs.returns", jid=str(jid))
            if time.monotonic() >= deadline or all(outcome["result"] is not None for outcome in outcomes):
                yield from outcomes
                return
            time.sleep(POLL_SECONDS)

    def get_iter_returns(
        self, jid: str, minions: Any, timeout: float | None = None, *_: Any, **options: Any
    ) -> Iterator[Data]:
        return filter(None, as_returns(self._outcomes(jid, timeout), options))

    get_cli_returns = get_event_iter_returns = get_iter_returns

    def get_cli_event_returns(
        self, jid: str, minions: Any, timeout: float | None = None, *_: Any, **options: Any
    ) -> Iterator[Data]:
        return as_printed(self._outcomes(jid, timeout), options)

    def get_full_returns(self, jid: str, minions: Any, timeout: float | None = None) -> Data:
        return {minion: data for one in self.get_iter_returns(jid, minions, timeout) for minion, data in one.items()}

    def get_cache_returns(self, jid: str) -> Data:
        return {
            one["id"]: brief(one["result"]) for one in ask("jobs.returns", jid=str(jid)) if one["result"] is not None
        }

    def gather_minions(self, tgt: Words, expr_form: str) -> Any:
        return ask("minions.match", tgt=tgt, tgt_type=expr_form)


def install() -> None:
    salt.client.LocalClient = salt.client.get_local_client = LocalClient
