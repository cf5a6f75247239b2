"""Compile pillars with the installed Salt, leaving its folders as they are.

The arguments are the master's file, a scratch folder and a copy of the GnuPG folder. Each message, in and out, is a
length in four bytes and then msgpack. The first to come in has options to change. Then
{id, grains, saltenv, pillarenv} comes in, and {pillar} or {failed} goes out.
"""

import importlib
import logging
import os
import shutil
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def options(conf_file: str, scratch: Path, gpg_keydir: str) -> Any:
    """Return the master's options, with all that a compilation writes to moved into scratch."""
    opts = importlib.import_module("salt.config").master_config(conf_file)
    cache = Path(opts["cachedir"])
    for name in ("minions", "grains", "mine"):  # which templates only read
        if (cache / name).is_dir():
            (scratch / name).symlink_to(cache / name)
    if (cache / "git_pillar").is_dir():
        shutil.copytree(cache / "git_pillar", scratch / "git_pillar", symlinks=True)
    (scratch / "proc").mkdir()  # or saltutil.runner fails
    opts["cachedir"] = opts["sock_dir"] = str(scratch)
    opts["pillar_cache"] = opts["gpg_cache"] = False
    if gpg_keydir:
        opts["gpg_keydir"] = gpg_keydir
    return opts


def messages() -> Iterator[bytes]:
    """Yield the messages that come in."""
    requests = os.fdopen(os.dup(0), "rb")
    # A program that a module runs must neither wait for them nor take them.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    while head := requests.read(4):
        yield requests.read(struct.unpack(">I", head)[0])


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a template prints must not end up among the answers
    payload, pillar = (
        importlib.import_module("salt.payload"),
        importlib.import_module("salt.pillar"),
    )
    logging.disable(logging.CRITICAL)  # Salt's messages quote pillar files
    opts = options(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
    requests = map(payload.loads, messages())
    opts.update(next(requests))
    for minion in requests:
        try:
            data = pillar.Pillar(
                opts,
                minion["grains"],
                minion["id"],
                minion["saltenv"] or None,
                pillarenv=minion["pillarenv"] or None,
            ).compile_pillar()
            answer = payload.dumps({"pillar": data}, use_bin_type=True)
        except Exception as error:  # noqa: BLE001 - a finding; the rest go on
            answer = payload.dumps({"failed": type(error).__name__})
        answers.write(struct.pack(">I", len(answer)) + answer)
        answers.flush()


main()
