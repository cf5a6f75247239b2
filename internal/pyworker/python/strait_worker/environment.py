"""Salt's loaders, kept between calls, with nothing in them of the call before.

Building loaders costs a hundred times what rendering a file does, so they are kept, and each call gives them new
__grains__, __pillar__, __opts__ and __context__. But a module may choose by the grains whether it loads, as those
behind pkg do. So an Environment notes what its modules read while they load, and serves only calls that agree.
The tenant's own modules are loaded again for each call, as in Salt, since they may keep a minion's data in a global.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import salt.loader
from salt.loader.context import NamedLoaderContext
from salt.loader.lazy import FilterDictWrapper, LazyLoader

from strait_worker import errors
from strait_worker.options import master_opts

__all__ = ["Environment", "fresh", "master_opts"]

MAX_KEPT = 6

# Stands for a key that is missing, and as a key for the whole dict.
ABSENT = WHOLE = ...


class Watched(dict[Any, Any]):
    """Grains or a pillar that notes what is read from it."""

    def __init__(self, data: dict[Any, Any], reads: dict[Any, Any]) -> None:
        super().__init__(data)
        self._data = data
        self._reads = reads

    def _note(self, key: Any) -> None:
        self._reads.setdefault(key, copy.deepcopy(look_up(self._data, key)))

    def __getitem__(self, key: Any) -> Any:
        self._note(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._note(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._note(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[Any]:
        self._note(WHOLE)
        return super().__iter__()

    def items(self) -> Any:
        self._note(WHOLE)
        return super().items()


def look_up(data: dict[Any, Any], key: Any) -> Any:
    return data if key is WHOLE else data.get(key, ABSENT)


class Environment:
    """A set of loaders that share one call's data. Each is built when it is first used."""

    def __init__(self, purpose: str) -> None:
        self.purpose = purpose
        self.opts: dict[str, Any] = {}
        self._opts_by_tag: dict[str, dict[str, Any]] = {}
        self._has_jinja_extensions = False
        self.context: dict[str, Any] = {}
        self._data: dict[str, dict[Any, Any]] = {}
        self._read_while_loading: dict[str, dict[Any, Any]] = {"__grains__": {}, "__pillar__": {}}
        self._named: dict[str, Any] = {}
        self._loaders: list[Any] = []  # those that are named, and those inside them
        self._loading = False

    @property
    def utils(self) -> Any:
        return self.loader("utils", lambda env: salt.loader.utils(env.opts))

    @property
    def functions(self) -> Any:
        return self.loader("functions", lambda env: salt.loader.minion_mods(env.opts, utils=env.utils))

    @property
    def renderers(self) -> Any:
        return self.loader("renderers", lambda env: salt.loader.render(env.opts, env.functions))

    @property
    def pillars(self) -> Any:
        return self.loader("pillars", lambda env: salt.loader.pillars(env.opts, env.functions))

    @property
    def tops(self) -> Any:
        return self.loader("tops", lambda env: salt.loader.tops(env.opts))

    @property
    def runners(self) -> Any:
        return self.loader("runners", lambda env: salt.loader.runner(env.opts, utils=env.utils))

    @property
    def auth(self) -> Any:
        return self.loader("auth", lambda env: salt.loader.auth(env.opts))

    def loader(self, name: str, build: Callable[["Environment"], Any]) -> Any:
        """Returns the loader that is kept under a name, which build makes if there is none."""
        if name not in self._named:
            self._named[name] = build(self)
            self._keep(self._named[name])
            self._renew()
        return self._named[name]

    def load_jinja_extensions(self) -> None:
        """Loads the tenant's modules that add a filter, a test or a global to Jinja, which no template names."""
        if self._has_jinja_extensions:
            return
        self._has_jinja_extensions = True
        for loader in (self.utils, self.functions):
            for name, (path, suffix, *_) in list(loader.file_mapping.items()):
                if suffix == ".py" and path.startswith(errors.tenant_folders) and name not in loader.loaded_files:
                    with open(path, "rb") as source:
                        if b"jinja" in source.read():
                            loader._load_module(name)

    def _keep(self, loader: Any) -> None:
        if isinstance(loader, FilterDictWrapper):
            loader = loader._dict
        if not isinstance(loader, LazyLoader) or "strait_environment" in vars(loader):
            return
        loader.strait_environment = self
        self._loaders.append(loader)
        for packed in list(loader.pack.values()):
            self._keep(packed)

    def _suits(self, data: dict[str, dict[Any, Any]]) -> bool:
        return all(
            look_up(data[name], key) == seen
            for name, reads in self._read_while_loading.items()
            for key, seen in reads.items()
        )

    def _begin(self, opts: dict[str, Any], by_tag: dict[str, dict[str, Any]], data: dict[str, dict[Any, Any]]) -> None:
        self.opts, self.context, self._data = opts, {}, data
        self._opts_by_tag = {tag: {**opts, **more} for tag, more in by_tag.items()}
        for loader in self._loaders:
            _unload_own_modules(loader)
        self._renew()

    def _renew(self) -> None:
        for loader in self._loaders:
            opts = loader.opts = self._opts_by_tag.get(loader.tag, self.opts)
            loader.pack.update(self._data, __opts__=opts, __context__=self.context)
            for module in vars(loader).get("strait_modules", ()):
                defaults = vars(module).get("__orig_opts__")
                vars(module)["__opts__"] = {**copy.deepcopy(defaults), **opts} if defaults else opts

    def _watch(self, load: Callable[[], Any]) -> Any:
        if self._loading:
            return load()
        watched = {name: Watched(data, self._read_while_loading[name]) for name, data in self._data.items()}
        self._loading = True
        for loader in self._loaders:
            loader.pack.update(watched)
        try:
            return load()
        finally:
            self._loading = False
            for loader in self._loaders:
                loader.pack.update(self._data)


def _unload_own_modules(loader: Any) -> None:
    modules = vars(loader).get("strait_modules", set())
    for module in [module for module in modules if (module.__file__ or "").startswith(errors.tenant_folders)]:
        modules.discard(module)
        sys.modules.pop(module.__name__, None)
        file = module.__name__.rpartition(".")[2]
        names = {file, getattr(module, "__virtualname__", file)}
        for name, function in list(loader._dict.items()):
            if getattr(function, "__module__", "") == module.__name__:
                names.add(name.partition(".")[0])
                del loader._dict[name]
        for name in names:
            loader.loaded_modules.discard(name)
            loader.missing_modules.pop(name, None)
        loader.loaded_files.discard(file)
        loader.loaded = False


_kept: list[Environment] = []


def fresh(
    grains: dict[str, Any] | None = None,
    pillar: dict[str, Any] | None = None,
    opts: dict[str, Any] | None = None,
    purpose: str = "",
    opts_by_tag: dict[str, dict[str, Any]] | None = None,
) -> Environment:
    """Returns loaders for one call, which calls of another purpose do not share.

    The opts are added to the master's, and opts_by_tag to those of the loaders with that tag, such as "render".
    """
    all_opts = master_opts()
    all_opts.update(opts or {})
    all_opts["grains"] = all_opts.get("grains", {}) if grains is None else grains
    all_opts["pillar"] = all_opts.get("pillar", {}) if pillar is None else pillar
    data = {"__grains__": all_opts["grains"], "__pillar__": all_opts["pillar"]}

    env = next((kept for kept in _kept if kept.purpose == purpose and kept._suits(data)), None)
    env = env or Environment(purpose)
    _kept[:] = [env, *(kept for kept in _kept if kept is not env)][:MAX_KEPT]
    env._begin(all_opts, opts_by_tag or {}, data)
    return env


def _follow_loading() -> None:
    """Salt has no plug-in point for the loading of a module, so two of the loader's methods are wrapped."""
    load_module, process_virtual = LazyLoader._load_module, LazyLoader._process_virtual

    def watched_load(loader: Any, name: str) -> Any:
        env = vars(loader).get("strait_environment")
        return env._watch(lambda: load_module(loader, name)) if env else load_module(loader, name)

    def noted_virtual(loader: Any, module: ModuleType, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(vars(module).get("__opts__"), NamedLoaderContext):  # then it has a copy of the opts
            vars(loader).setdefault("strait_modules", set()).add(module)
        return process_virtual(loader, module, *args, **kwargs)

    LazyLoader._load_module, LazyLoader._process_virtual = watched_load, noted_virtual


_follow_loading()
