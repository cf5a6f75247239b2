"""Execution modules, run on the master."""

from typing import Any

from strait_worker import environment
from strait_worker.calls import Call, handler
from strait_worker.errors import Located


@handler
def call(
    _: Call,
    function: str,
    args: list[Any] | None = None,
    grains: dict[str, Any] | None = None,
    pillar: dict[str, Any] | None = None,
    opts: dict[str, Any] | None = None,
) -> Any:
    functions = environment.fresh(grains, pillar, opts).functions
    if function not in functions:
        raise Located(functions.missing_fun_string(function))
    return functions[function](*args or [])
