"""Starts the worker, and serves one call at a time until the master hangs up."""

import logging
import os
import socket
import sys
from typing import Any

from strait_worker import calls, confine, errors, wire

OLDEST_SALT = 3006


class FirstLine(logging.Formatter):
    """Marks a record for the master's log. The lines after the first may quote a pillar, and are left out."""

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().partition("\n")[0]
        if record.exc_info and record.exc_info[1]:
            message += f" {type(record.exc_info[1]).__name__}"
        return f"strait-log: {record.name}: {message}"


def start_logging() -> None:
    to_master = logging.StreamHandler(sys.stderr)
    to_master.setLevel(logging.WARNING)
    to_master.setFormatter(FirstLine())
    logging.root.handlers = [to_master]
    logging.root.setLevel(logging.WARNING)


def start_salt(settings: dict[str, Any]) -> str:
    """Returns Salt's version."""
    import salt.version

    version = salt.version.__saltstack_version__
    if version.major < OLDEST_SALT:
        sys.exit(f"it has Salt {version}, and needs {OLDEST_SALT} or later")

    from strait_worker import options, paths
    from strait_worker.master import install

    start_logging()
    options.load(settings)
    paths.install(settings["host_paths"])
    install()
    return str(version)


def main() -> None:
    for inherited in (wire.CALLS, wire.SOCKETS):
        os.set_inheritable(inherited, False)
    master = socket.socket(fileno=wire.CALLS)
    settings = wire.receive(master)
    if settings["sandbox"]:
        confine.enter(settings["sandbox"])
    os.chdir(settings["home"])
    errors.tenant_folders = tuple(os.path.join(folder, "") for folder in settings["tenant_folders"])
    version = start_salt(settings)
    master.sendall(wire.pack({"id": 0, "value": version}))
    calls.serve(master)


main()
