"""One file or one ext_pillar of a minion's pillar. The master reads the top, follows includes and merges."""

import codecs
import inspect
import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import salt.utils.aggregation
from salt.exceptions import SaltRenderError

from strait_worker import environment, faults, paths, wire
from strait_worker.calls import Call, current, handler
from strait_worker.environment import Environment
from strait_worker.errors import Certain, Located

Data = dict[Any, Any]


@handler
def render(
    _: Call, minion: Data, renderers: list[str], text: str, path: str | None, saltenv: str, sls: str, defaults: Data, pillar: Data
) -> Data:
    """Passes the text of a file through renderers. Without a path, the text is no file of the tree."""
    lent = Lent(grains=minion["grains"], pillar=pillar)
    with loaders_for(minion, pillar) as env, ExitStack() as cleanup:
        if path is None:
            copy = cleanup.enter_context(tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sls"))
            print(text, end="", file=copy, flush=True)
            file = copy.name
        else:
            file = find(minion["pillar_roots"].get(saltenv, []), path)
        cleanup.enter_context(keeping_module(os.path.basename(file).partition(".")[0]))
        data: Any = io.StringIO(text)
        for stage in renderers:
            name, _space, options = stage.partition(" ")
            keywords = {"renderers": env.renderers, "tmplpath": file, "_pillar_rend": True, **defaults}
            if options.strip():
                keywords["argline"] = options.strip()
            try:
                data = renderer(env, name, file)(data, saltenv, sls, **keywords)
            except SaltRenderError as error:
                raise faults.of_render(error, env.functions) from error
            if isinstance(data, io.IOBase):
                data.seek(0)
        return answer(data.read() if isinstance(data, io.IOBase) else data) | lent.changed()


@handler
def external(_: Call, minion: Data, position: int, name: str, pillar: Data, so_far: Data | None, extra_minion_data: Data) -> Data:
    """Calls an ext_pillar. Until a source has given data there is no so_far, and its argument is __pillar__ itself."""
    lent = Lent(grains=minion["grains"], pillar=pillar, so_far=so_far)
    with loaders_for(minion, pillar) as env:
        function = faults.need(env.pillars, name, "ext_pillar")
        setting = env.opts["ext_pillar"][position][name]
        paths.check(setting)
        args, keywords = arguments(function, setting, extra_minion_data)
        try:
            data = function(minion["id"], pillar if so_far is None else so_far, *args, **keywords)
        except SaltRenderError as error:
            raise faults.of_render(error, env.functions) from error
        if data and not isinstance(data, Mapping):
            raise Located(f"it must return a dict, not a value of the type {type(data).__name__}")
        return answer(data or {}) | lent.changed()


@contextmanager
def loaders_for(minion: Data, pillar: Data) -> Iterator[Environment]:
    """As in Salt, renderers and sources see the request in their opts, and execution functions do not."""
    request = {"minion_id": minion["id"], "saltenv": minion["saltenv"], "pillarenv": minion["pillarenv"]}
    env = environment.fresh(
        minion["grains"],
        pillar,
        {"pillar_roots": minion["pillar_roots"], "nodegroups": minion["nodegroups"]},
        purpose="pillar",
        opts_by_tag={"module": {"id": minion["id"]}, "render": {**request, "id": minion["id"]}, "pillar": request},
    )
    env.functions["mine.get"] = mine_get(minion["id"])
    with ExitStack() as cleanup:
        with suppress(ImportError):  # before 3008, pillar.get masks nothing
            from salt.utils.secret import mask_pillar

            cleanup.callback(mask_pillar.reset, mask_pillar.set(False))
        yield env


def mine_get(minion_id: str) -> Any:
    def get(tgt: Any, fun: Any, tgt_type: str = "glob", exclude_minion: bool = False) -> Any:
        found = current().ask("pillar.mine", tgt=tgt, fun=fun, tgt_type=tgt_type)
        if exclude_minion:
            found.pop(minion_id, None)
        return found

    return get


def find(roots: list[str], path: str) -> str:
    for root in roots:
        if os.path.isfile(file := os.path.join(root, path)):
            return file
    raise Located("Python cannot read the file; a sandbox can read only the tenant's roots and link_roots")


@contextmanager
def keeping_module(name: str) -> Iterator[None]:
    """The py renderer leaves its file in sys.modules, where json.sls would be every later import of json."""
    before = sys.modules.get(name)
    try:
        yield
    finally:
        if before is not None:
            sys.modules[name] = before
        elif str(getattr(sys.modules.get(name), "__file__", "")).endswith(".sls"):
            del sys.modules[name]


def renderer(env: Environment, name: str, file: str) -> Any:
    """Salt takes a file for empty if it lacks one of its renderers."""
    if name == "jinja":
        env.load_jinja_extensions()
    if name == "py":  # which reads the file itself
        with open(file, "rb") as source:
            if source.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise Certain("Python cannot read a file in UTF-16; save it as UTF-8")
    return faults.need(env.renderers, name, "renderer", line=1)


def arguments(function: Any, setting: Any, extra_minion_data: Data) -> tuple[list[Any], Data]:
    """Returns what follows the id and the pillar in a call of a source."""
    parameters = inspect.signature(function).parameters
    keywords = {"extra_minion_data": extra_minion_data} if extra_minion_data and "extra_minion_data" in parameters else {}
    if isinstance(setting, list):
        return setting, keywords
    if not isinstance(setting, dict):
        return [setting], keywords
    if not setting:
        try:
            inspect.signature(function).bind("id", {}, **keywords)
        except TypeError:  # TOML has no null, so {} stands for that too
            return [None], keywords
    return [], {**setting, **keywords}


class Lent:
    """The data that a template or a module may change in place, for the rest of the pillar to see."""

    def __init__(self, **data: Data | None) -> None:
        self._data = data
        self._before = {name: wire.pack({name: value}) for name, value in data.items()}

    def changed(self) -> Data:
        return {name: value for name, value in self._data.items() if wire.pack({name: value}) != self._before[name]}


def answer(data: Any) -> Data:
    """Returns data with what msgpack would lose of it: the paths that yamlex marked, and the maps that are in two places."""
    aggregates: list[list[Any]] = []
    aliases: list[list[list[Any]]] = []
    seen: dict[int, list[Any]] = {}

    def visit(value: Any, path: list[Any]) -> None:
        if isinstance(value, salt.utils.aggregation.Aggregate):
            aggregates.append(path)
        if not isinstance(value, dict):
            return
        if id(value) in seen:
            aliases.append([seen[id(value)], path])
            return
        seen[id(value)] = path
        for key, item in value.items():
            if isinstance(item, (dict, list)):
                visit(item, [*path, key])

    visit(data, [])
    return {"data": data, "aggregates": aggregates, "aliases": aliases}
