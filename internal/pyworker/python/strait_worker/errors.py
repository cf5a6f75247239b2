"""Describes an exception for the master: what it says, where it arose, and its traceback."""

import traceback
from collections.abc import Iterator
from typing import Any

# Where the tenant's own files are. Each ends in a slash.
tenant_folders: tuple[str, ...] = ()


class Located(Exception):
    """A fault at a known place. Line 0 is no line."""

    def __init__(self, message: str, file: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.file = file
        self.line = line


class Certain(Located):
    """A fault that any call would meet."""


class CallbackError(Exception):
    """The master's refusal of a callback, or its failure. The reason is a refusal's, or empty."""

    def __init__(self, message: str, reason: str = "", serial: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.serial = serial  # by which the master finds its own error again


def chain(error: BaseException) -> Iterator[BaseException]:
    """Yields an exception, and then those that led to it."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.__cause__ or link.__context__


def place(error: BaseException) -> tuple[str, int]:
    """Returns the innermost place in the tenant's files. A template that Salt renders from text has only a line."""
    if isinstance(error, Located):
        return error.file, error.line
    for link in chain(error):
        if isinstance(link, SyntaxError) and (link.filename or "").startswith(tenant_folders):
            return link.filename or "", link.lineno or 0
        for frame, line in reversed(list(traceback.walk_tb(link.__traceback__))):
            if frame.f_code.co_filename.startswith(tenant_folders):
                return frame.f_code.co_filename, line or 0
    number = getattr(error, "line_num", 0)
    return "", number if isinstance(number, int) else 0


def describe(error: BaseException) -> dict[str, Any]:
    file, line = place(error)
    return {
        "type": "" if isinstance(error, (Located, CallbackError)) else type(error).__name__,
        "message": str(error)[: 16 << 10],
        "file": file,
        "line": line,
        "traceback": "".join(traceback.format_exception(error))[-(64 << 10) :],
        "certain": any(isinstance(link, (Certain, SyntaxError)) for link in chain(error)),
        "serial": next((link.serial for link in chain(error) if isinstance(link, CallbackError)), 0),
    }
