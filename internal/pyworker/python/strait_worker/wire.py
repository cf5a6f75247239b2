"""Messages to and from the master. protocol.go has their layout."""

import datetime
import os
import socket
from collections.abc import Iterable, Mapping
from typing import Any

import msgpack

# The inherited descriptors.
CALLS = 3
SOCKETS = 4

MAX_MESSAGE = 64 << 20


def plain(value: object) -> object:
    """Converts what msgpack has no form for, to what a minion would get from salt-master."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, datetime.datetime):
        return value.strftime("%Y%m%dT%H:%M:%S.%f")
    if isinstance(value, datetime.date):
        return value.strftime("%Y%m%d")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a value of the type {type(value).__name__} cannot be sent to the master")


def pack(message: dict[str, Any]) -> bytes:
    body: bytes = msgpack.packb(message, default=plain, use_bin_type=True, unicode_errors="surrogateescape")
    if len(body) > MAX_MESSAGE:
        raise ValueError(f"a value of {len(body)} bytes cannot be sent to the master; the limit is {MAX_MESSAGE}")
    return len(body).to_bytes(4, "big") + body


def read(peer: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        part = peer.recv(min(size - len(data), 1 << 18))
        if not part:
            raise EOFError("the master has hung up")
        data += part
    return data


def receive(peer: socket.socket) -> dict[str, Any]:
    body = read(peer, int.from_bytes(read(peer, 4), "big"))
    message: dict[str, Any] = msgpack.unpackb(body, raw=False, strict_map_key=False, unicode_errors="surrogateescape")
    return message


_sockets = socket.socket(fileno=SOCKETS)


def hand_over(descriptor: int) -> None:
    """Gives the master a copy of a descriptor."""
    socket.send_fds(_sockets, [b"s"], [descriptor])


def connect() -> socket.socket:
    """Returns a new connection to the master. They are all alike, so it does not matter which thread gets which."""
    _sockets.send(b"c")
    (descriptor,) = socket.recv_fds(_sockets, 1, 1)[1]
    os.set_inheritable(descriptor, False)
    connection = socket.socket(fileno=descriptor)
    connection.settimeout(None)  # whatever default a module has set
    return connection
