# Each case is shown by each outputter that it lists, with and without colour. record.py says what the options mean.
values:
  as: [nested, json, json 0, json 2, json -1, yaml, yaml 4, yaml -1, txt, raw, pprint, nested failed, unheard_of]
  data:
    web02: "two\nlines\n\n  and \"é\" <more>\r\nend\n"
    web01:
      scalars: [true, false, null, 0, -7, 1.0, 1.0e+16, 12345678901234567890123, "", " ", "a\nb", "yes", "0644"]
      nests: [[], [[1, 2], {}], {b: {}, a: []}]
      numbers as keys: {10: a, 9: b, -1.5: c}
      mixed keys: {b: 1, 10: 2, 9: 3, null: 4}
      Zebra: {é: 1, z: 2, "a\tb": 3}
    db01: ""
    db02: true
bytes:
  as: [nested, json, yaml, txt, raw]
  data: {text: !!binary aGkKdGhlcmUNCgo=, binary: !!binary /wAB}
a string: {as: [nested, json, yaml, txt, raw, highstate, no_return, newline_values_only], data: "one\ntwo  \n"}
a number: {as: [nested, json, yaml, txt, highstate, key], data: 3}
nothing: {as: [nested, json, yaml, txt, raw, highstate], data: null}
an empty map: {as: [nested, json, yaml, txt, highstate, key, table, profile, newline_values_only], data: {}}
a long list:
  as: [nested, yaml, txt, highstate]
  data: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, bbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, {z: cccccccccccccccccccccccccccccc, a: 1}]
silent minions:
  as: [no_return]
  data: {web02: "Minion did not return. [No response]\nRun this later:\n\nsalt-run jobs.lookup_jid 1", web01: {a: b, c: 1}}
keys:
  as: [key]
  data: {minions_rejected: [], minions_pre: [web10, web02, Web03], minions: [db01], minions_denied: [db01]}
fingerprints:
  as: [key]
  data: {local: {master.pub: "ab:cd", master.pem: "01:23"}, minions: {db01: "-----BEGIN\nAAAA\n-----END\n"}}
not keys: {as: [key], data: {others: [a]}}

a run:
  as: [highstate, highstate full_id, highstate terse, highstate TERSE_ID, highstate mixed, highstate changes,
    highstate changes quiet, highstate full quiet failed, highstate filter, highstate filter terse=True exclude=None, profile, table]
  data:
    web01:
      "cmd_|-reload_|-false\nexit 1_|-run":
        {__run_num__: 2, result: false, name: x, comment: "  Command failed\nbadly \n", start_time: "10:00:00.3", duration: 1200.5,
         changes: {pid: 7, retcode: 1, stderr: "", stdout: "a\nb"}}
      file_|-motd_|-/etc/motd_|-managed:
        {__run_num__: 1, result: true, name: /etc/motd, comment: Updated, start_time: "10:00:00.2", duration: 3.25,
         changes: {diff: "--- \n+++ \n@@ -1 +1 @@\n-old\n+new\n"}}
      pkg_|-nginx_|-nginx_|-installed: &clean
        {__run_num__: 0, result: true, name: nginx, comment: Already installed, start_time: "10:00:00.1", duration: 12, changes: {}}
      user_|-ops_|-ops_|-present: {<<: *clean, __run_num__: 3, result: null, comment: Would be added, changes: {new: [ops]}}
      test_|-after_|-after_|-nop: {__run_num__: 4, result: false, comment: One or more requisite failed, changes: {}}
odd states:
  as: [highstate, highstate terse]
  data:
    web01:
      a_|-list_|-list_|-comment: {<<: *clean, comment: [one, two], data: [1, a], duration: 1.5 ms}
      a_|-map_|-a_|-b_|-data: {<<: *clean, __run_num__: 1, data: {z: 1, a: [b]}, duration: ""}
      a_|-bad_|-bad_|-changes: {<<: *clean, __run_num__: 2, changes: [a], data: null, comment: null}
      a_|-one_|-one_|-parallel: {<<: *clean, __run_num__: 3, __parallel__: true, duration: 500}
      a_|-two_|-two_|-parallel: {<<: *clean, __run_num__: 4, __parallel__: true, duration: 400, changes: {a: {}, b: ""}}
      a_|-old_|-old_|-warns:
        <<: *clean
        __run_num__: 5
        warnings:
          - "The 'some-old-argument' option is deprecated\tand will be removed in a not-so-distant release.  Use this:"
          - https://docs.example.com/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.html
      a_|-lost_|-lost_|-order: {result: true, comment: c, changes: {}}
      no result: {z: 1, a: 2}
      retcode: 0
ten states:
  as: [highstate full quiet]
  data:
    web01: {0_|-_|-_|-: *clean, 1_|-_|-_|-: *clean, 2_|-_|-_|-: *clean, 3_|-_|-_|-: *clean, 4_|-_|-_|-: *clean,
      5_|-_|-_|-: *clean, 6_|-_|-_|-: *clean, 7_|-_|-_|-: *clean, 8_|-_|-_|-: *clean, 9_|-_|-_|-: *clean}
no run:
  as: [highstate]
  data:
    errors: ["Rendering SLS 'base:a' failed:\n---\nx", {a: 1}]
    text: "'state.aply' is not available.\nSorry"
    flag: true
    number: 2
    float: 1.5
    none: null
    empty: {}
    blank: ""
runs inside runs:
  as: [highstate]
  data:
    data:
      salt_master:
        salt_|-deploy_|-deploy_|-state:
          {<<: *clean, changes: {out: highstate, ret: {web01: &inner {a_|-b_|-c_|-d: {<<: *clean, changes: {e: f}}}, web02: [no]}}}
        salt_|-same_|-same_|-state: {<<: *clean, changes: {out: highstate, ret: {web01: {a_|-b_|-c_|-d: *clean}}}}
        module_|-m_|-state.sls_|-run: {<<: *clean, name: state.sls, changes: {ret: *inner}}
        salt_|-r_|-state.orch_|-runner: {<<: *clean, name: state.orch, changes: {return: {data: {salt_master: *inner}}}}
      retcode: 0
a stored job: {as: [highstate], data: {salt_master: {jid: "1", fun: runner.state.orch, return: {data: {web01: *inner}}}}}
no changes key: {as: [highstate], data: {web01: {a_|-b_|-c_|-d: {__run_num__: 0, result: true, comment: c}}}}
no comment: {as: [highstate, highstate terse], data: {web01: {a_|-b_|-c_|-d: {__run_num__: 0, result: true, changes: {}}}}}

lists of values:
  as: [newline_values_only]
  data: {web02: [a, 1, [b], {c: null}], web01: "one\ntwo", db01: [], db02: null, db04: {a: [1.0, true]}, db03: [last]}
tables:
  as: [table]
  data:
    web02:
      - {mount_point: /, "size in gb": 20, ok: true, it's 2nd: null}
      - {mount_point: /var/é, "size in gb": 1.5, ok: [a], it's 2nd: ""}
    web01:
      users: [root, daemon, ab]
      deeper: {pairs: [[a, bb, ccc], [dddd, e]], scalar: 1, empty: []}
    db01: true
a table with long cells:
  as: [table]
  data:
    one column: ["a cell of many words that goes on well beyond the fiftieth column, and then\nhas a line of its own that is long enough to be broken too"]
    two columns: [["a cell of many words that goes on well beyond the fiftieth column", "two\nlines\nand a third"], [short, "two\nlines"]]
a bare table: {as: [table, newline_values_only, profile], data: [web01, db01]}
no table: {as: [table], data: {web01: [1, 2]}}
no timings: {as: [profile], data: {web01: true}}
timings:
  as: [profile]
  data:
    web02:
      cmd_|-a_|-a_|-run: {name: /a/path/without/any/space/that/is/longer/than/sixty/characters/in/all, duration: 123456789012.5}
      cmd_|-b_|-b_|-run: {name: a command of many words that goes on beyond the fiftieth, duration: 12}
      cmd_|-c_|-c_|-run: {__id__: by its id, duration: 12}
      retcode: 0
    web01: {pkg_|-d_|-d_|-latest: {name: d, duration: 9.87654}}
    db01: [No matching sls]
