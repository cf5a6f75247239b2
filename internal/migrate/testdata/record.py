"""Fill a cache folder as a Salt master does, for the minion web01: PYTHON record.py testdata/RELEASE."""

import os
import shutil
import sys
import tempfile

import salt.config
import salt.daemons.masterapi

with tempfile.TemporaryDirectory() as root:
    os.makedirs(f"{root}/pillar")
    for name, text in {
        "top.sls": "base: {'*': [db]}",
        "db.sls": "password: from-pillar",
    }.items():
        with open(f"{root}/pillar/{name}", "w") as file:
            file.write(text)
    opts = salt.config.apply_master_config(
        {
            "id": "salt",
            "root_dir": root,
            "pillar_roots": {"base": [f"{root}/pillar"]},
            "minion_data_cache_events": False,
        }
    )
    for folder in ("cachedir", "sock_dir", "pki_dir"):
        os.makedirs(opts[folder], exist_ok=True)
    master = salt.daemons.masterapi.RemoteFuncs(opts)
    master._pillar(
        {
            "id": "web01",
            "grains": {
                "id": "web01",
                "os": "Debian",
                "roles": ["web"],
                "strait_join": "token",
            },
        }
    )
    guarded = {"__saltmine_acl__": 1, "__data__": "for db only", "allow_tgt": "db*"}
    master._mine(
        {"id": "web01", "data": {"address": ["192.0.2.1"], "guarded": guarded}},
        skip_verify=True,
    )
    for bank in ("minions", "grains", "mine"):
        if os.path.isdir(f"{opts['cachedir']}/{bank}"):
            shutil.copytree(
                f"{opts['cachedir']}/{bank}",
                f"{sys.argv[1]}/{bank}",
                dirs_exist_ok=True,
            )
