"""Stand-ins for the parts of Salt that talk to salt-master's sockets and folders. Each asks our master instead.

Salt has a plug-in point only for its caches, which plugins/cache/strait.py takes. The rest is replaced by name.
"""


def install() -> None:
    """Puts the stand-ins in place. Call it before Salt loads any module."""
    from strait_worker.master import bus, functions, local, minions, steps

    for part in (bus, functions, local, minions, steps):
        part.install()
