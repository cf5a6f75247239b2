"""Records where a Jinja template prints the values of expressions, as the master's own jinja.Trace does."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jinja2.sandbox

ENCODERS = (
    "json",
    "tojson",
    "yaml",
    "yaml_encode",
    "yaml_dquote",
    "yaml_squote",
    "dict_to_sls_yaml_params",
)


class Traced(str):
    """A text that knows its printed parts, by their offsets in UTF-8. Any text that is made from it is plain again."""

    prints: list[dict[str, Any]]

    def __str__(self) -> str:
        return self


def traced(text: str, prints: list[dict[str, Any]]) -> Traced:
    result = Traced(text)
    result.prints = prints
    return result


def one_print(text: str, **about: Any) -> Traced:
    return traced(
        text, [{"start": 0, "end": len(text.encode()), **about}] if text else []
    )


@dataclass
class Trace:
    last: Traced | None = (
        None  # the last text that was put together, which in the end is the template's
    )
    loaded: list[dict[str, Any]] = field(
        default_factory=list
    )  # the texts that load_yaml and load_json have parsed

    def concat(self, parts: Iterable[str]) -> Traced:
        texts, prints, offset = list(parts), [], 0
        for text in texts:
            for p in text.prints if isinstance(text, Traced) else ():
                prints.append(
                    {**p, "start": p["start"] + offset, "end": p["end"] + offset}
                )
            offset += len(text.encode())
        self.last = traced("".join(texts), prints)
        return self.last

    def watch(self, env: Any) -> None:
        finalize = env.finalize

        def printed(value: Any) -> Traced:
            if isinstance(value, Traced):
                return value
            text = str(finalize(value))
            return (
                one_print(text, encoded=text, data=value)
                if isinstance(value, (dict, list))
                else one_print(text)
            )

        env.finalize, env.concat = printed, self.concat
        for name in ENCODERS:
            wrap(
                env.filters,
                name,
                lambda _, text: one_print(str(text), encoded=str(text)),
            )
        for name in ("indent", "trim"):
            wrap(env.filters, name, keep_encoding)
        for form in ("yaml", "json"):
            wrap(env.filters, f"load_{form}", functools.partial(self._note_load, form))

    def _note_load(self, form: str, text: Any, data: Any) -> Any:
        if isinstance(text, Traced):
            self.loaded.append({"format": form, "data": text, "prints": text.prints})
        return data


def keep_encoding(before: Any, after: Any) -> Any:
    prints = before.prints if isinstance(before, Traced) else []
    if (
        len(prints) == 1
        and "encoded" in prints[0]
        and prints[0]["end"] - prints[0]["start"] == len(before.encode())
    ):
        return one_print(
            after, encoded=prints[0]["encoded"], data=prints[0].get("data")
        )
    return after


def wrap(filters: dict[str, Any], name: str, then: Callable[[Any, Any], Any]) -> None:
    """Passes a filter's input and result through then."""
    original = filters[name]
    position = 1 if hasattr(original, "jinja_pass_arg") else 0

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        return (
            result
            if isinstance(result, jinja2.Undefined)
            else then(args[position], result)
        )

    filters[name] = wrapped


@contextlib.contextmanager
def tracing() -> Iterator[Trace]:
    """Traces the first template that Salt renders meanwhile. Salt makes an environment for each, and has no hook."""
    trace, sandbox = Trace(), vars(jinja2.sandbox)
    original = sandbox["SandboxedEnvironment"]

    def make(*args: Any, **kwargs: Any) -> Any:
        sandbox["SandboxedEnvironment"] = original
        env = original(*args, **kwargs)
        from_string = env.from_string

        def watched(*args: Any, **kwargs: Any) -> Any:
            env.from_string = from_string
            trace.watch(env)  # only now has Salt added its filters
            return from_string(*args, **kwargs)

        env.from_string = watched
        return env

    sandbox["SandboxedEnvironment"] = make
    try:
        yield trace
    finally:
        sandbox["SandboxedEnvironment"] = original
