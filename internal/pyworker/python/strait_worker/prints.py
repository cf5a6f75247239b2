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


Prints = list[
    dict[str, Any]
]  # the parts of a text that expressions gave, by their offsets in UTF-8


@dataclass
class Trace:
    """Knows texts by their identity, since by its content a string from outside could pass for a macro's output."""

    last: str | None = (
        None  # the last text that was put together, which in the end is the template's
    )
    loaded: list[dict[str, Any]] = field(
        default_factory=list
    )  # the texts that load_yaml and load_json have parsed
    known: dict[int, tuple[str, Prints]] = field(
        default_factory=dict
    )  # holding a text keeps its id its own

    def prints_of(self, text: Any) -> Prints:
        return self.known.get(id(text), ("", []))[1]

    def watch(self, env: Any) -> None:
        finalize = env.finalize

        def printed(value: Any) -> Any:
            if id(value) in self.known:
                return value
            text = str(finalize(value))
            if isinstance(value, (dict, list)):
                return self._one_print(text, encoded=text, data=value)
            return self._one_print(text)

        env.finalize, env.concat = printed, self._concat
        for name in ENCODERS:
            wrap(
                env.filters,
                name,
                lambda _, text: self._one_print(str(text), encoded=str(text)),
            )
        for name in ("indent", "trim"):
            wrap(env.filters, name, self._keep_encoding)
        for form in ("yaml", "json"):
            wrap(env.filters, f"load_{form}", functools.partial(self._note_load, form))

    def _one_print(self, text: str, **about: Any) -> str:
        if text:
            self.known[id(text)] = (
                text,
                [{"start": 0, "end": len(text.encode()), **about}],
            )
        return text

    def _concat(self, parts: Iterable[str]) -> str:
        texts, prints, offset = list(parts), [], 0
        for text in texts:
            prints += [
                {**p, "start": p["start"] + offset, "end": p["end"] + offset}
                for p in self.prints_of(text)
            ]
            offset += len(text.encode())
        self.last = "".join(texts)
        if len(self.last) > 1:  # Python shares shorter strings
            self.known[id(self.last)] = self.last, prints
        return self.last

    def _keep_encoding(self, before: Any, after: Any) -> Any:
        match self.prints_of(before):
            case [{"start": 0, "end": end, "encoded": encoded} as only] if end == len(
                before.encode()
            ):
                return self._one_print(
                    str(after), encoded=encoded, data=only.get("data")
                )
        return after

    def _note_load(self, form: str, text: Any, data: Any) -> Any:
        prints = self.prints_of(text)
        if prints and prints[0]["end"] - prints[0]["start"] < len(
            text.encode()
        ):  # else it is all one string
            self.loaded.append({"format": form, "data": text, "prints": prints})
        return data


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
