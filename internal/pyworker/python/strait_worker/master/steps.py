"""Tells the master as each state of an orchestration begins and ends, so that it can store them as steps."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import salt.state

from strait_worker.calls import current

Data = dict[str, Any]


class Recorder:
    """The steps of one runner. A thread or a fork that a state starts belongs to that state's step."""

    def __init__(self) -> None:
        self.running = 0  # the master's number for the step
        self.told: set[tuple[int, str]] = set()  # each state's run and tag
        self.parallel: dict[str, int] = {}  # by tag, the steps that have a process of their own

    def begin(self, state: Any, low: Data) -> int:
        self.told.add((id(state), tag_of(low)))
        fun = f"{low['state']}.{low['fun']}"
        number: int = current().ask("steps.begin", id=str(low["__id__"]), fun=fun, name=str(low["name"]))
        return number

    def end(self, number: int, ret: Any) -> None:
        ret = ret if isinstance(ret, dict) else {"result": False}
        comment = ret.get("comment", "")
        comment = "\n".join(map(str, comment)) if isinstance(comment, list) else str(comment)
        current().ask(
            "steps.end", step=number, result=ret.get("result"), comment=comment, changed=bool(ret.get("changes"))
        )


_recorder: Recorder | None = None


@contextlib.contextmanager
def recorded() -> Iterator[None]:
    """Within it, the states that run are steps."""
    global _recorder
    _recorder = Recorder()
    try:
        yield
    finally:
        _recorder = None


def running() -> int:
    """Returns the number of the step that is running, or 0."""
    return _recorder.running if _recorder else 0


def tag_of(low: Data) -> str:
    return str(salt.state._gen_tag(low))


def call(steps: Recorder, original: Callable[..., Any], state: Any, low: Data, *args: Any, **kwargs: Any) -> Any:
    """Runs one state."""
    if low.get("__prereq__"):  # a trial
        return original(state, low, *args, **kwargs)
    number = steps.running = steps.begin(state, low)
    try:
        ret = original(state, low, *args, **kwargs)
    finally:
        steps.running = 0
    if is_parallel(state, tag_of(low), ret):
        steps.parallel[tag_of(low)] = number
    else:
        steps.end(number, ret)
    return ret


def is_parallel(state: Any, tag: str, ret: Any) -> bool:
    """Reports whether a state is still at work in another process. Salt 3008 notes that in procs, and others in ret."""
    return tag in getattr(state, "procs", ()) or (isinstance(ret, dict) and "proc" in ret)


def call_chunk(
    steps: Recorder, original: Callable[..., Any], state: Any, low: Data, running: Data, *args: Any, **kwargs: Any
) -> Any:
    """Runs a state after its requisites, or gives it a result without running it."""
    result = original(state, low, running, *args, **kwargs)
    tag = tag_of(low)
    if tag in running and (id(state), tag) not in steps.told:
        steps.end(steps.begin(state, low), running[tag])
    return result


def reconcile_procs(steps: Recorder, original: Callable[..., Any], state: Any, running: Data) -> Any:
    """Collects the results of parallel states."""
    result = original(state, running)
    for tag in [tag for tag in steps.parallel if tag in running and not is_parallel(state, tag, running[tag])]:
        steps.end(steps.parallel.pop(tag), running[tag])
    return result


def wrap(hook: Callable[..., Any]) -> None:
    """Has a hook stand in for the method of its name, except in the states that a step itself runs."""
    original = getattr(salt.state.State, hook.__name__)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        if _recorder is None or _recorder.running:
            return original(*args, **kwargs)
        return hook(_recorder, original, *args, **kwargs)

    setattr(salt.state.State, hook.__name__, method)


def install() -> None:
    for hook in (call, call_chunk, reconcile_procs):
        wrap(hook)
