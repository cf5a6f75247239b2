"""Print what Salt's outputters make of cases.yaml, one JSON line each: the case, the outputter, colour, and the text."""

import copy
import json
import pathlib

import salt.config
import salt.output
import salt.utils.yaml
import salt.version

# Salt 3008 lacks these, so an older release records them, and nothing else.
ONLY_BEFORE_3008 = ("newline_values_only", "profile")


def show(data, how, color):
    """how is an outputter's name and its options: a number for --out-indent, quiet for --state-verbose=False, failed
    for a job's exit code, the filter's terse= and exclude=, and otherwise --state-output."""
    name, *words = how.split()
    opts = dict(salt.config.DEFAULT_MASTER_OPTS, color=color, extension_modules="")
    for word in words:
        if word.lstrip("-").isdigit():
            opts["output_indent"] = int(word)
        elif "=" in word:
            key, results = word.split("=")
            opts["state_output_" + key] = results
        elif word == "quiet":
            opts["state_verbose"] = False
        elif word != "failed":
            opts["state_output"] = word
    return salt.output.try_printout(copy.deepcopy(data), name, opts, _retcode=int("failed" in words))


cases = salt.utils.yaml.safe_load(pathlib.Path(__file__).with_name("cases.yaml").read_text())
for title, case in cases.items():
    for how in case["as"]:
        if (how in ONLY_BEFORE_3008) != (salt.version.__version_info__[0] < 3008):
            continue
        plain, colored = show(case["data"], how, False), show(case["data"], how, True)
        print(json.dumps([title, how, False, plain]))
        if colored != plain:
            print(json.dumps([title, how, True, colored]))
