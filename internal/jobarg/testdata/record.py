"""Print how Salt reads each command line below, one JSON line each: the words, the --no-parse names, and the result."""

import json

import salt.utils.args

BARE = r"""
web 1 -1 +1 0 007 0644 0o17 0x1f 0b11 1_000 _ 1_a 1.5 1. .5 1e3 1.0e+3 .inf .nan 22:22 1:2:3.5 1.2.3 10.0.0.1
true True TRUE tRUE yes No on OFF y n None none null NULL ~ 2026-01-02 2026-01-02T03:04:05
20261225151459124119 -2026122515145912411 202612251514591241190 9223372036854775808
'1' "true" "a\tb" 'it''s' '' "" it's "open [] {} [1,2] [a,[b]] {a} {a:1} [ { ] - -- --- ... | > ! ? : * & % @ ` , =
*a &a !a !!str # #a a#b [a]#b /etc/* C:\temp a,b é <<
a=1 a= a==1 a=b=c a=[1] a=None a=# a.b-c=1 _a=1 é=1 1a=1 -a=1 =1 a=0644 a=20261225151459124119 __kwarg__=1
"""
WORDS = BARE.split() + [
    "", " ", " 1 ", " a ", " 1_0 ", "a b", "a: b", "- a", " [1]", " {a: 1}", "{a: 1, b: [yes]}", "{a: 1, a: 2}",
    "{1: a}", "1 # one", "a: b # c", "- a # c", "echo a # b", "!!str 1", "!!int '1'", "!!binary aGk=", "&a b", "--- 1",
    "a\nb", "1\n", "\t1", "a=1\n", "a=1\n2", "a=\n", "a=1\r", "a b=1", "a= 1", "a={b: c}", "a=b: c", "ls -l | wc",
    '{"a": {"b": null}}', "{__kwarg__: true, a: 1}", "echo 'a: b'", "\x1b", "? a", "a:",
]

LINES = [([word], []) for word in WORDS] + [
    ([], []),
    (["b=1", "x", "a=2", "b=3", "4"], []),
    (["a=1", "b=1", "1"], ["a"]),
    ([1, {"__kwarg__": True, "a": "1"}, "b=2", {"c": 3}, {"__kwarg__": False, "d": 4}, ["5"], None], []),
]

for words, no_parse in LINES:
    before = json.dumps([words, no_parse])[:-1]
    print(f"{before}, {json.dumps(repr(salt.utils.args.parse_input(words, no_parse=no_parse)))}]")
