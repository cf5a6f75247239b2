version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    govet:
      enable: [deepequalerrors, nilness, reflectvaluecompare, sortslice, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    usetesting:
      os-mkdir-temp: false # t.TempDir is too long a path for a Unix socket

    # Imports point down this list. Each rule names all that its packages may take from this module; tests may take more.
    depguard:
      rules:
        operators:
          files: ["${base-path}/internal/cli/**", "!$test"]
          deny: [{pkg: strait/cmd, desc: programs wire the parts together}, {pkg: strait/bench, desc: it is not part of the product}, {pkg: strait/internal/lab, desc: it is for tests}]
        migrate:
          files: ["${base-path}/internal/migrate/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/client,
            strait/internal/pyworker, strait/internal/target, strait/internal/acl, strait/internal/fleet, strait/internal/keyring, strait/internal/pillar, strait/internal/tenant,
            strait/internal/textfile, strait/auth, strait/internal/config, strait/internal/fileserver, strait/internal/master,
            strait/internal/disk, strait/internal/sls, strait/internal/store, strait/internal/tree,
            strait/internal/value, strait/internal/wire, strait/internal/yaml, strait/tls,
            strait/internal/reaction, strait/internal/schedule, strait/internal/ops, strait/internal/runner]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        master:
          files: ["${base-path}/internal/master/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/installer,
            strait/internal/highstate, strait/internal/pyworker, strait/auth, strait/tls, strait/internal/acl, strait/internal/api, strait/internal/attempts, strait/internal/enrol,
            strait/internal/events, strait/internal/fileserver, strait/internal/fleet, strait/internal/jobs, strait/internal/keyring,
            strait/internal/mine, strait/internal/pillar, strait/internal/publish, strait/internal/quota, strait/internal/trust,
            strait/internal/turns, strait/internal/cluster, strait/internal/config, strait/internal/daemon, strait/internal/disk,
            strait/internal/gateway, strait/internal/ops, strait/internal/policy, strait/internal/refusal, strait/internal/sls,
            strait/internal/store, strait/internal/target, strait/internal/tenant, strait/internal/textfile, strait/internal/value,
            strait/internal/wire, strait/internal/runner, strait/internal/pushed, strait/internal/treestatus,
            strait/internal/reactor]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        front-ends:
          files: ["${base-path}/internal/api/**", "${base-path}/internal/console/**", "${base-path}/internal/runner/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/installer,
            strait/internal/usage,
            strait/internal/sso, strait/internal/highstate, strait/internal/account, strait/internal/api/openapi, strait/internal/api/route, strait/internal/api/saltapi, strait/internal/client,
            strait/internal/config, strait/internal/console, strait/internal/daemon, strait/internal/field, strait/internal/fileserver,
            strait/internal/jobarg, strait/internal/jobs, strait/internal/ops, strait/internal/pillar, strait/internal/publish,
            strait/internal/refusal, strait/internal/runner, strait/internal/signature, strait/internal/value, strait/internal/wire,
            strait/internal/yaml, strait/auth, strait/internal/enrol, strait/internal/textfile, strait/internal/reaction,
            strait/internal/pyworker, strait/internal/tenant, strait/internal/fleet, strait/internal/review]
          deny: [{pkg: strait/, desc: "a front end calls ops, and imports neither store nor acl"}]
        reactor:
          files: ["${base-path}/internal/reactor/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/daemon, strait/internal/events, strait/internal/jobs, strait/internal/ops, strait/internal/pyworker,
            strait/internal/reaction, strait/internal/refusal, strait/internal/runner, strait/internal/schedule, strait/internal/store,
            strait/internal/tenant, strait/internal/value, strait/internal/wire]
          deny: [{pkg: strait/, desc: "the reactor starts jobs through ops, and uses the store only for its cursors and leases"}]
        reactions:
          files: ["${base-path}/internal/reaction/**", "${base-path}/internal/schedule/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/acl, strait/internal/config, strait/internal/jinja, strait/internal/jobarg, strait/internal/publish,
            strait/internal/pyre, strait/internal/pyworker, strait/internal/refusal, strait/internal/sls, strait/internal/tree,
            strait/internal/value, strait/internal/yaml, strait/internal/notimplemented]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        gateway:
          files: ["${base-path}/internal/gateway/**", "!$test"]
          list-mode: lax
          allow: [strait/auth, strait/tls, strait/internal/alpn, strait/internal/attempts, strait/internal/enrol, strait/internal/events,
            strait/internal/fileserver, strait/internal/fleet, strait/internal/jobs, strait/internal/keyring, strait/internal/mine,
            strait/internal/pillar, strait/internal/publish, strait/internal/quota, strait/internal/trust, strait/internal/turns,
            strait/internal/budget, strait/internal/config, strait/internal/ops, strait/internal/parking, strait/internal/refusal,
            strait/internal/spare, strait/internal/tenant, strait/internal/tree, strait/internal/value, strait/internal/wire,
            strait/internal/runner, strait/internal/jobarg, strait/internal/mux]
          deny: [{pkg: strait/, desc: "a front end imports neither store nor acl"}]
        ops:
          files: ["${base-path}/internal/ops/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/installer,
            strait/internal/settings, strait/internal/takeout, strait/internal/usage,
            strait/internal/attempts, strait/internal/highstate, strait/internal/pyworker, strait/auth, strait/internal/account, strait/internal/sso, strait/internal/acl, strait/internal/client, strait/internal/config,
            strait/internal/daemon, strait/internal/enrol, strait/internal/events, strait/internal/field, strait/internal/fileserver,
            strait/internal/fleet, strait/internal/fleet/roster, strait/internal/jobarg, strait/internal/jobs, strait/internal/mine,
            strait/internal/pillar, strait/internal/publish, strait/internal/quota, strait/internal/ratelimit, strait/internal/refusal,
            strait/internal/review, strait/internal/store, strait/internal/target, strait/internal/tenant, strait/internal/tree,
            strait/internal/value, strait/internal/wire,
            strait/internal/cluster, strait/internal/preview, strait/internal/treestatus,
            strait/internal/reaction, strait/internal/schedule, strait/internal/pushed]
          deny: [{pkg: strait/, desc: "ops never imports a front end, or the master"}]
        usage:
          files: ["${base-path}/internal/usage/**", "${base-path}/internal/takeout/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/client, strait/internal/config, strait/internal/keyring, strait/internal/refusal, strait/internal/settings,
            strait/internal/policy, strait/internal/store, strait/internal/tenant]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        preview:
          files: ["${base-path}/internal/preview/**", "${base-path}/internal/treestatus/**", "${base-path}/internal/withhold/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/client, strait/internal/field, strait/internal/fileserver, strait/internal/fleet, strait/internal/jinja,
            strait/internal/notimplemented, strait/internal/pillar, strait/internal/pyworker, strait/internal/refusal, strait/internal/sls,
            strait/internal/store, strait/internal/target, strait/internal/tenant, strait/internal/textfile, strait/internal/top,
            strait/internal/tree, strait/internal/value, strait/internal/withhold, strait/internal/yaml]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        pushed:
          files: ["${base-path}/internal/pushed/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/client, strait/internal/config, strait/internal/daemon, strait/internal/policy, strait/internal/pushed/manifest,
            strait/internal/refusal, strait/internal/store, strait/internal/textfile, strait/internal/tree]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        installer:
          files: ["${base-path}/internal/installer/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/client, strait/internal/daemon, strait/internal/minion/dial, strait/internal/minion/proxyauth,
            strait/internal/ratelimit, strait/internal/refusal]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        account:
          files: ["${base-path}/internal/account/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/eauth, strait/internal/sso, strait/internal/acl, strait/internal/ratelimit, strait/internal/refusal, strait/internal/store,
            strait/internal/value, strait/internal/wire]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        sso:
          files: ["${base-path}/internal/sso/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/acl, strait/internal/config, strait/internal/egress, strait/internal/refusal, strait/internal/value]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        tenants:
          files: ["${base-path}/internal/tenant/**", "${base-path}/internal/cluster/**", "${base-path}/internal/review/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/alpn, strait/internal/client, strait/internal/egress, strait/internal/settings, strait/internal/withhold,
            strait/internal/highstate, strait/internal/eauth, strait/internal/sso, strait/internal/pyworker, strait/auth, strait/tls, strait/internal/acl, strait/internal/attempts, strait/internal/enrol, strait/internal/events,
            strait/internal/fileserver, strait/internal/fleet, strait/internal/jobs, strait/internal/keyring, strait/internal/mine,
            strait/internal/pillar, strait/internal/publish, strait/internal/quota, strait/internal/trust, strait/internal/turns,
            strait/internal/config, strait/internal/daemon, strait/internal/jinja/py, strait/internal/notimplemented, strait/internal/outputter,
            strait/internal/policy, strait/internal/refusal, strait/internal/sls, strait/internal/store, strait/internal/target,
            strait/internal/tenant, strait/internal/textfile, strait/internal/top, strait/internal/tree, strait/internal/value,
            strait/internal/reaction, strait/internal/schedule, strait/internal/pushed, strait/internal/client]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        minion:
          files: ["${base-path}/internal/minion/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/alpn, strait/internal/signature, strait/internal/textfile, strait/auth, strait/internal/config, strait/internal/daemon, strait/internal/disk, strait/internal/jinja,
            strait/deploy, strait/internal/jobarg, strait/internal/minion, strait/internal/mux, strait/internal/outputter, strait/internal/program, strait/internal/pyre,
            strait/internal/target, strait/internal/value, strait/internal/wire, strait/internal/yaml, strait/router,
            strait/tls]
          deny: [{pkg: strait/, desc: "the minion speaks the protocol, and never imports the master or its services"}]
        router:
          files: ["${base-path}/router/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/alpn, strait/internal/mux, strait/internal/parking, strait/internal/spare, strait/internal/textfile, strait/internal/config,
            strait/internal/daemon, strait/router, strait/tls]
          deny: [{pkg: strait/, desc: "the router knows nothing of Salt"}]
        services:
          files: ["${base-path}/internal/attempts/**", "${base-path}/internal/eauth/**", "${base-path}/internal/enrol/**", "${base-path}/internal/events/**",
            "${base-path}/internal/fileserver/**", "${base-path}/internal/fleet/**", "${base-path}/internal/jobs/**",
            "${base-path}/internal/keyring/**", "${base-path}/internal/mine/**", "${base-path}/internal/pillar/**",
            "${base-path}/internal/publish/**", "${base-path}/internal/quota/**", "${base-path}/internal/trust/**",
            "${base-path}/internal/turns/**", "${base-path}/internal/highstate/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/pyworker, strait/auth, strait/tls, strait/internal/acl, strait/internal/attempts, strait/internal/events,
            strait/internal/fileserver, strait/internal/fleet, strait/internal/jobs, strait/internal/keyring, strait/internal/mine,
            strait/internal/quota, strait/internal/trust, strait/internal/turns, strait/internal/config, strait/internal/daemon,
            strait/internal/fair, strait/internal/jinja, strait/internal/jobarg, strait/internal/notimplemented, strait/internal/outputter,
            strait/internal/policy, strait/internal/program, strait/internal/pyre, strait/internal/redact, strait/internal/refusal,
            strait/internal/sls, strait/internal/spare, strait/internal/store, strait/internal/target, strait/internal/textfile,
            strait/internal/top, strait/internal/tree, strait/internal/value, strait/internal/wire, strait/internal/yaml, strait/internal/field,
            strait/internal/egress]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        settings:
          files: ["${base-path}/internal/settings/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/config, strait/internal/sls, strait/internal/tree, strait/internal/value]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        rules:
          files: ["${base-path}/internal/policy/**", "${base-path}/internal/top/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/pyworker, strait/internal/textfile, strait/auth, strait/internal/config, strait/internal/daemon, strait/internal/jinja,
            strait/internal/jobarg, strait/internal/outputter, strait/internal/program, strait/internal/pyre, strait/internal/sls,
            strait/internal/target, strait/internal/top, strait/internal/tree, strait/internal/value,
            strait/internal/yaml]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        auth:
          files: ["${base-path}/auth/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/textfile, strait/auth, strait/internal/config, strait/internal/daemon, strait/internal/value,
            strait/internal/wire, strait/tls]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        pyworker:
          files: ["${base-path}/internal/pyworker/**", "!${base-path}/internal/pyworker/pyworkertest/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/config, strait/internal/daemon, strait/internal/egress, strait/internal/program,
            strait/internal/pyworker/sandbox, strait/internal/refusal, strait/internal/tree, strait/internal/value, strait/internal/wire]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        store:
          files: ["${base-path}/internal/store/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/redact, strait/internal/textfile, strait/internal/fair, strait/internal/value, strait/internal/wire]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        sources:
          files: ["${base-path}/internal/sls/**", "${base-path}/internal/tree/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/egress,
            strait/internal/pyworker, strait/internal/notimplemented, strait/internal/textfile, strait/internal/config, strait/internal/daemon, strait/internal/disk, strait/internal/jinja, strait/internal/pyre, strait/internal/signature,
            strait/internal/sls, strait/internal/target, strait/internal/tree, strait/internal/value,
            strait/internal/yaml]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        client:
          files: ["${base-path}/internal/client/**", "${base-path}/internal/field/**", "${base-path}/internal/ratelimit/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/daemon, strait/internal/field, strait/internal/jobarg, strait/internal/outputter,
            strait/internal/pyre, strait/internal/refusal, strait/internal/value, strait/internal/wire, strait/internal/yaml, strait/internal/textfile]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        formats:
          files: ["${base-path}/internal/jobarg/**", "${base-path}/internal/outputter/**", "${base-path}/internal/target/**", "${base-path}/internal/wire/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/notimplemented, strait/internal/config, strait/internal/jinja/py, strait/internal/pyre, strait/internal/spare, strait/internal/value, strait/internal/yaml]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        jinja:
          files: ["${base-path}/internal/jinja/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/notimplemented, strait/internal/signature, strait/internal/jinja, strait/internal/pyre, strait/internal/value]
          deny: [{pkg: strait/, desc: "the template language knows nothing of Salt"}]
        yaml:
          files: ["${base-path}/internal/yaml/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/notimplemented, strait/internal/value]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]
        foundations:
          files: ["${base-path}/internal/value/**", "${base-path}/internal/refusal/**", "${base-path}/internal/budget/**", "${base-path}/internal/egress/**", "${base-path}/internal/fair/**", "${base-path}/internal/parking/**", "${base-path}/internal/spare/**", "${base-path}/internal/config/**", "${base-path}/internal/daemon/**", "${base-path}/internal/disk/**", "${base-path}/internal/program/**", "${base-path}/internal/pyre/**", "${base-path}/tls/**", "${base-path}/internal/lab/**", "!$test"]
          list-mode: lax
          allow: [strait/internal/redact, strait/internal/textfile, strait/internal/spare, strait/internal/lab]
          deny: [{pkg: strait/, desc: "imports point down the list in .golangci.yml"}]

  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go$
        linters: [gocognit, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [strait]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
