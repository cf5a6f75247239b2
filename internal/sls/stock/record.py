"""Print what the Salt release that runs this has, as JSON: its functions' names and its master's defaults.

The names are read from the source, so that modules for other systems and missing libraries count too.
"""

import ast
import copy
import json
import pathlib
import sys

import salt.config
import salt.modules.config


def module_names(path: pathlib.Path, tree: ast.Module) -> set[str]:
    """Return the names that a module may be loaded under."""
    names: set[object] = {path.parent.name if path.stem == "__init__" else path.stem}
    for node in tree.body:
        if isinstance(node, ast.Assign) and assigns(node, "__virtualname__"):
            names.add(ast.literal_eval(node.value))
        if isinstance(node, ast.FunctionDef) and node.name == "__virtual__":
            for inner in ast.walk(node):
                if isinstance(inner, ast.Return) and isinstance(inner.value, ast.Constant):
                    names.add(inner.value.value)
    return {name for name in names if isinstance(name, str) and name.isidentifier()}


def assigns(node: ast.Assign, name: str) -> bool:
    return any(isinstance(target, ast.Name) and target.id == name for target in node.targets)


def function_names(tree: ast.Module) -> set[str]:
    """Return the public functions: those defined, those borrowed from other modules, and aliases."""
    names: set[str] = set()
    aliases: dict[str, str] = {}
    pending: list[ast.AST] = list(tree.body)
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("salt.modules."):
            names.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.Assign) and assigns(node, "__func_alias__"):
            aliases = ast.literal_eval(node.value)
        elif isinstance(node, ast.Assign) and is_alias(node.value):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
        elif isinstance(node, (ast.If, ast.Try)):
            pending.extend(node.body + node.orelse)
    return {aliases.get(name, name) for name in names if not name.startswith("_")}


def is_alias(value: ast.expr) -> bool:
    return isinstance(value, ast.Name) or (isinstance(value, ast.Call) and "function" in ast.unparse(value.func))


def functions() -> list[str]:
    folder = pathlib.Path(salt.modules.config.__file__).parent
    found: set[str] = set()
    for path in [*folder.glob("*.py"), *folder.glob("*/__init__.py")]:
        tree = ast.parse(path.read_bytes())
        found.update(f"{module}.{name}" for module in module_names(path, tree) for name in function_names(tree))
    return sorted(found)


def master_options() -> dict[str, object]:
    options = dict(salt.config.DEFAULT_MASTER_OPTS)
    # What the master works out as it starts, and what depends on who runs this.
    options.update(
        extension_modules=options["cachedir"] + "/extmods",
        ipc_write_buffer=0,
        ssh_config_file="/root/.ssh/config",
        token_dir=options["cachedir"] + "/tokens",
        syndic_dir=options["cachedir"] + "/syndics",
        user="root",
    )
    return dict(sorted(options.items()))


facts = {"functions": functions(), "master": master_options(), "modules": salt.modules.config.DEFAULTS}
json.dump(facts, sys.stdout, default=copy.deepcopy)  # which thaws Salt's frozen lists and dicts
