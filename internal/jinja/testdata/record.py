"""Prints what real Jinja2, set up as in Salt, makes of each template in cases.txt: its text, or null if it fails."""

import json
import sys

import jinja2
import jinja2.sandbox


def render(source, options, files):
    options = dict(options)
    env = jinja2.sandbox.SandboxedEnvironment(
        undefined=jinja2.Undefined
        if options.pop("lenient", False)
        else jinja2.StrictUndefined,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
        loader=jinja2.DictLoader(files),
        **options,
    )
    env.globals["given"] = "G"
    try:
        return env.from_string(source).render()
    except Exception:  # noqa: BLE001 - any failure is recorded alike
        return None


def main(path):
    options, files = {}, {}
    with open(path, encoding="utf-8", newline="\n") as cases:
        for line in cases:
            line = line.removesuffix("\n").replace("␤", "\n").replace("␍", "\r")
            if line.startswith("@options "):
                options = json.loads(line.removeprefix("@options "))
            elif line.startswith("@file "):
                _, name, files[name] = line.split(" ", 2)
            elif line and not line.startswith("@ "):
                print(json.dumps(render(line, options, files)))


main(sys.argv[1] if len(sys.argv) > 1 else "testdata/cases.txt")
