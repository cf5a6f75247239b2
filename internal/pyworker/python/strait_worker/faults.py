"""Finds the file and line in what Salt's renderers and loaders report as text, or only log."""

import re
from typing import Any

from jinja2 import TemplateSyntaxError
from salt.exceptions import SaltRenderError

from strait_worker import errors
from strait_worker.errors import Certain, Located

# A frame of a traceback. Mako calls the template that it was given memory:0x...
FRAME = re.compile(r'^  File "(.+)", line (\d+)', re.MULTILINE)


def of_render(error: SaltRenderError, functions: Any) -> Located:
    text = str(error.error).strip()
    cause, frames = error.__context__, FRAME.findall(text)
    if (frames and cause is None) or any(file.startswith("memory:") for file, _ in frames):
        return of_traceback(text)
    if cause is not None and not isinstance(cause, SaltRenderError):
        text = f"{type(cause).__name__}: {cause}"
    message = text.partition("\n")[0]  # the other lines quote the template
    for broken in broken_modules(functions):
        message += f" (the module {errors.place(broken)[0]}:{errors.place(broken)[1]} does not load: {broken})"
    kind = Certain if isinstance(cause, TemplateSyntaxError) else Located
    return kind(message, *errors.place(error))


def of_traceback(text: str) -> Located:
    """The renderers py and mako catch an exception, and report its traceback."""
    frames = list(FRAME.finditer(text))
    lines = text[frames[-1].end() :].splitlines()[1:]
    message = next((line for line in lines if line and not line.startswith(" ")), text.splitlines()[-1])
    for frame in reversed(frames):
        if frame[1].startswith(errors.tenant_folders):
            return Located(message, frame[1], int(frame[2]))
        if frame[1].startswith("memory:"):
            return Located(message, "", int(frame[2]))
    return Located(message)


def broken_modules(loader: Any) -> list[BaseException]:
    """Returns why each of the tenant's modules that a loader has tried failed to load."""
    return [why for why in loader.missing_modules.values() if isinstance(why, BaseException) and errors.place(why)[0]]


def need(wrapper: Any, name: str, kind: str, line: int = 0) -> Any:
    """Returns a module's one function from a FilterDictWrapper, or says why there is none."""
    try:
        return wrapper[name]
    except KeyError:
        why = wrapper._dict.missing_modules.get(name)
    if isinstance(why, BaseException) and errors.place(why)[0]:
        raise Certain(f"{type(why).__name__}: {why}", *errors.place(why)) from why
    if why:
        raise Certain(f"the {kind} {name!r} does not load: {why}", "", line)
    raise Certain(f"neither Salt, its extensions nor the tenant's modules have the {kind} {name!r}", "", line)
