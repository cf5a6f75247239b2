"""The gpg renderer. The worker holds no key, so the master decrypts."""

import io
from typing import Any

from strait_worker.calls import current


def render(data: Any, *_args: Any, **_kwargs: Any) -> Any:
    if isinstance(data, io.IOBase):
        data = data.read()
    return current().ask("gpg.decrypt", data=data)
