"""Asking the master, for one answer or for a stream of them."""

import collections
import contextlib
import time
from collections.abc import Iterator
from typing import Any

import salt.exceptions

from strait_worker.calls import CallbackError, current


def ask(name: str, /, **args: Any) -> Any:
    """Makes a callback, and raises the exception that code written for Salt expects of a refusal."""
    try:
        return current().ask(name, **args)
    except CallbackError as error:
        if error.reason == "not_allowed":
            raise salt.exceptions.AuthorizationError(str(error)) from error
        raise salt.exceptions.SaltClientError(str(error)) from error


class Stream:
    """Items that the master holds until they are read: the course of a job, or events."""

    def __init__(self, name: str, /, **args: Any) -> None:
        self._call = current()
        self._number = ask(name, **args)
        self._items: collections.deque[dict[str, Any]] = collections.deque()
        self.ended = False

    def next(self, wait: float | None = None) -> dict[str, Any] | None:
        """Returns the next item, or None if the stream has ended or none has come within wait seconds."""
        deadline = None if wait is None else time.monotonic() + wait
        while not self._items and not self.ended:
            left = None if deadline is None else max(0.0, deadline - time.monotonic())
            answer = ask("stream.read", stream=self._number, wait=left)
            self._items.extend(answer["items"])
            self.ended = answer["ended"]
            if deadline is not None and time.monotonic() >= deadline:
                break
        return self._items.popleft() if self._items else None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.next, None)

    def close(self) -> None:
        if not self.ended and self._call is current():  # the end of a call closes its streams
            self.ended = True
            with contextlib.suppress(CallbackError, EOFError, OSError):
                self._call.ask("stream.close", stream=self._number)


class Client:
    """What all of Salt's clients have: they are context managers, and can be destroyed."""

    def destroy(self) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()
