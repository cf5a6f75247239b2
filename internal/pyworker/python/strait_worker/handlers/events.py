"""Reactor files that need Python, and Salt's event returners."""

import io
import os
import tempfile
from typing import Any

import salt.loader

from strait_worker import environment, prints
from strait_worker.calls import Call, handler
from strait_worker.errors import Located


@handler
def deliver(_: Call, returner: str, events: list[dict[str, Any]]) -> None:
    env = environment.fresh()
    returners = env.loader(
        "returners", lambda env: salt.loader.returners(env.opts, env.functions)
    )
    function = f"{returner}.event_return"
    if function not in returners:
        raise Located(returners.missing_fun_string(function))
    returners[function](events)


@handler
def render(
    _: Call,
    renderers: list[str],
    text: str,
    saltenv: str,
    path: str,
    tag: str,
    data: dict[str, Any],
) -> dict[str, Any]:
    """Returns what the last renderer gave. After jinja, that comes with what its expressions printed."""
    loaded = environment.fresh().renderers
    result: Any = text
    # The renderer py reads the file itself.
    with tempfile.TemporaryDirectory() as folder, prints.tracing() as trace:
        file = os.path.join(folder, os.path.basename(path))
        with open(file, "w", encoding="utf-8") as copy:
            copy.write(text)
        for line in renderers:
            name, _space, options = line.partition(" ")
            if name not in loaded:
                raise Located(f"there is no renderer {name}")
            keywords = {"argline": options} if options and name != "jinja" else {}
            source = io.StringIO(result) if isinstance(result, str) else result
            result = loaded[name](
                source,
                saltenv,
                "",
                renderers=loaded,
                tmplpath=file,
                tag=tag,
                data=data,
                **keywords,
            )
            if isinstance(result, io.StringIO):
                result = result.getvalue()
    if renderers[-1].split()[0] != "jinja":
        return {"data": result}
    if trace.last is None or not result.startswith(trace.last):
        raise Located("this release of Jinja does not say what a template prints")
    return {
        "data": result,
        "prints": trace.prints_of(trace.last),
        "loaded": trace.loaded,
    }
