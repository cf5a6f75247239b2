"""The steps of confinement that must be taken inside the sandbox, before any of the tenant's code runs."""

import ctypes
import os
import resource
import socket
import struct
from ipaddress import ip_network
from typing import Any

from strait_worker import wire


def enter(sandbox: dict[str, Any]) -> None:
    processes = os.open("/proc", os.O_RDONLY)
    wire.hand_over(processes)  # by which the master measures the sandbox
    os.close(processes)
    open_network(sandbox["routes"], sandbox["ports"])
    if sandbox["user"]:
        become(sandbox["user"])
    else:
        keep_capabilities(0)
    for kind, limit in (
        (resource.RLIMIT_DATA, sandbox["memory"]),
        (resource.RLIMIT_FSIZE, sandbox["disk"]),
        (resource.RLIMIT_NPROC, sandbox["tasks"]),
        (resource.RLIMIT_NOFILE, sandbox["files"]),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(kind)[1]
        lowest = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (lowest, lowest))
    os.nice(5)


def open_network(routes: list[str], ports: list[int]) -> None:
    """Gives the master the sandbox's name server, and then a listener for each port that egress names."""
    if not ports:
        return
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as names:
        names.bind(("127.0.0.1", 53))
        wire.hand_over(names.fileno())
    both = socket.has_dualstack_ipv6()
    for route in routes:
        if both or ip_network(route).version == 4:
            route_to_loopback(route)
    for port in ports:
        family = socket.AF_INET6 if both else socket.AF_INET
        with socket.create_server(("", port), family=family, dualstack_ipv6=both) as listener:
            wire.hand_over(listener.fileno())


def route_to_loopback(route: str) -> None:
    """Does what "ip route replace local ROUTE dev lo" does. See rtnetlink(7)."""
    new_route, request_ack_replace_create = 24, 0x1 | 0x4 | 0x100 | 0x400
    table_local, protocol_boot, scope_host, type_local = 255, 3, 254, 2
    attribute_destination, attribute_interface = 1, 4

    network = ip_network(route)
    family = socket.AF_INET if network.version == 4 else socket.AF_INET6
    address = network.network_address.packed
    body = struct.pack("8BI", family, network.prefixlen, 0, 0, table_local, protocol_boot, scope_host, type_local, 0)
    body += struct.pack("HH", 4 + len(address), attribute_destination) + address
    body += struct.pack("HHI", 8, attribute_interface, socket.if_nametoindex("lo"))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), new_route, request_ack_replace_create, 1, 0) + body)
        (status,) = struct.unpack_from("i", kernel.recv(4096), 16)
    if status:
        raise OSError(-status, f"cannot route {route}: {os.strerror(-status)}")


def become(user: int) -> None:
    """Changes from root to a user who can read all that the sandbox shows, and can do nothing more."""
    set_dumpable, set_securebits, ambient, ambient_raise = 4, 28, 47, 2
    no_setuid_fixup = 1 << 2  # or capabilities would be lost with the id, and access(2) would ignore them
    dac_read_search = 2

    prctl(set_securebits, no_setuid_fixup)
    os.setgroups([])
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    keep_capabilities(1 << dac_read_search)
    prctl(ambient, ambient_raise, dac_read_search)
    prctl(set_dumpable, 1)


def keep_capabilities(mask: int) -> None:
    """Gives up all the others. No program gets one back, since bubblewrap has set no_new_privs."""
    version_3 = 0x20080522
    libc("capset", (ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)(mask, mask, mask))


def prctl(option: int, first: int, second: int = 0) -> None:
    libc("prctl", option, *map(ctypes.c_ulong, (first, second, 0, 0)))


def libc(name: str, *args: object) -> None:
    if ctypes.CDLL(None, use_errno=True)[name](*args):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
