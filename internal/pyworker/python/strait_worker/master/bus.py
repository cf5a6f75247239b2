"""The master's event bus."""

import fnmatch
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import salt.utils.event

from strait_worker.master.stream import Client, Stream, ask

MATCHES: dict[str, Callable[[str, str], object]] = {
    "startswith": str.startswith,
    "endswith": str.endswith,
    "find": str.__contains__,
    "regex": lambda tag, wanted: re.match(wanted, tag),
    "fnmatch": fnmatch.fnmatch,
}


class MasterEvent(Client):
    """Raises events as the caller, and hears those that the caller may see."""

    def __init__(self, sock_dir: str = "", opts: dict[str, Any] | None = None, listen: bool = True, **_: Any) -> None:
        self.opts = opts or {}
        self._heard: Stream | None = None
        self._subscribed: list[tuple[str, str | None]] = []
        self._kept: list[dict[str, Any]] = []  # subscribed to, and passed over by get_event
        if listen:
            self.connect_pub()

    @property
    def cpub(self) -> bool:
        return self._heard is not None

    def connect_pub(self, timeout: float | None = None) -> bool:
        self._listen()
        return True

    def connect_pull(self, timeout: float | None = None) -> bool:
        return True

    def close_pub(self) -> None:
        heard, self._heard = self._heard, None
        if heard is not None:
            heard.close()

    def destroy(self) -> None:
        self.close_pub()

    def __del__(self) -> None:
        self.close_pub()

    def _listen(self) -> Stream:
        if self._heard is None:
            self._heard = Stream("events.listen")
            self._heard.next()  # which is empty, and says that the master is listening
        return self._heard

    def _matches(self, event: dict[str, Any], tag: str, match_type: str | None) -> bool:
        return bool(MATCHES[match_type or self.opts.get("event_match_type") or "startswith"](event["tag"], tag))

    def subscribe(self, tag: str | None = None, match_type: str | None = None) -> None:
        if tag is not None:
            self._subscribed.append((tag, match_type))

    def unsubscribe(self, tag: str, match_type: str | None = None) -> None:
        if (tag, match_type) in self._subscribed:
            self._subscribed.remove((tag, match_type))
        self._kept = [event for event in self._kept if self._is_subscribed(event)]

    def _is_subscribed(self, event: dict[str, Any]) -> bool:
        return any(self._matches(event, *wanted) for wanted in self._subscribed)

    def _find(self, tag: str, match_type: str | None, wait: float | None) -> dict[str, Any] | None:
        for i, kept in enumerate(self._kept):
            if self._matches(kept, tag, match_type):
                return self._kept.pop(i)
        deadline = None if wait is None else time.monotonic() + wait
        while event := self._listen().next(None if deadline is None else deadline - time.monotonic()):
            if self._matches(event, tag, match_type):
                return event
            if self._is_subscribed(event):
                self._kept.append(event)
            if deadline is not None and time.monotonic() >= deadline:
                break
        return None

    def get_event(
        self,
        wait: float | None = 5,
        tag: str = "",
        full: bool = False,
        match_type: str | None = None,
        no_block: bool = False,
        auto_reconnect: bool = False,
    ) -> dict[str, Any] | None:
        """As in Salt, a wait of 0 has no end."""
        event = self._find(tag, match_type, 0 if no_block else wait or None)
        return event if full or event is None else event["data"]

    def get_event_noblock(self) -> dict[str, Any] | None:
        return self.get_event(full=True, no_block=True)

    def get_event_block(self) -> dict[str, Any] | None:
        return self.get_event(wait=0, full=True)

    def iter_events(
        self, tag: str = "", full: bool = False, match_type: str | None = None, auto_reconnect: bool = False
    ) -> Iterator[dict[str, Any] | None]:
        while True:
            yield self.get_event(0, tag, full, match_type)

    def fire_event(self, data: dict[str, Any], tag: str, timeout: float = 1000) -> bool:
        ask("events.fire", tag=str(tag), data=dict(data))
        return True


def install() -> None:
    salt.utils.event.MasterEvent = MasterEvent
