"""Calls from the master, and the callbacks that they make."""

import importlib
import os
import socket
from collections.abc import Callable
from typing import Any, TypeVar

from strait_worker import errors, wire
from strait_worker.errors import CallbackError

__all__ = ["Call", "CallbackError", "current", "handler", "serve"]

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Call:
    """One call from the master."""

    def __init__(self, number: int) -> None:
        self.number = number

    def ask(self, name: str, /, **args: Any) -> Any:
        """Returns the master's answer to a callback. Each has its own socket, so threads and forks may ask at once."""
        with wire.connect() as master:
            master.sendall(wire.pack({"id": self.number, "name": name, "args": args}))
            answer = wire.receive(master)
        if "error" in answer:
            raise CallbackError(answer["error"], answer["reason"], answer["serial"])
        return answer["value"]


_handlers: dict[str, Callable[..., Any]] = {}
_current = Call(0)


def current() -> Call:
    """Returns the call that is running. Between calls, the master refuses its callbacks."""
    return _current


def handler(function: Handler) -> Handler:
    """Lets the master call a function of a module in handlers. It gets the Call, and then keyword arguments."""
    _handlers[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def run(request: dict[str, Any]) -> bytes:
    global _current
    _current = Call(request["id"])
    try:
        name = request["handler"]
        if name not in _handlers:
            importlib.import_module(f"strait_worker.handlers.{name.partition('.')[0]}")
        return wire.pack({"id": request["id"], "value": _handlers[name](_current, **request["args"])})
    except BaseException as error:  # noqa: BLE001 - a module that calls sys.exit fails only its own call
        return wire.pack({"id": request["id"], "error": errors.describe(error)})


def serve(master: socket.socket) -> None:
    pid = os.getpid()
    while True:
        try:
            request = wire.receive(master)
        except (EOFError, ConnectionError):
            os._exit(0)  # without waiting for threads that modules have left
        reply = run(request)
        if os.getpid() != pid:  # a fork has returned from the handler
            os._exit(0)
        master.sendall(reply)
