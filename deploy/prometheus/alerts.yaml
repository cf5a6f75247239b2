# Scrape each program's admin address, in jobs named strait-edge and strait-master.
groups:
  - name: strait
    rules:
      - alert: StraitDown
        expr: up{job=~"strait-(edge|master)"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."}
      - alert: StraitDescriptorsLow
        expr: process_open_fds{job=~"strait-(edge|master)"} / process_max_fds > 0.85
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is running out of descriptors. Raise LimitNOFILE."}

  - name: strait-edge
    rules:
      - alert: StraitEdgeBackendDown
        expr: strait_edge_backend_up == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach {{ $labels.backend }} at {{ $labels.address }}."}
      - alert: StraitEdgeNoBackend
        expr: rate(strait_edge_refusals_total{reason="no_backend"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} turns minions away, since no backend of their route answers."}
      - alert: StraitEdgeConfigStale
        expr: strait_edge_config_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not serve what its files say. Run strait-edge check."}
      - alert: StraitEdgeNearlyFull
        expr: strait_edge_streams / (strait_edge_max_streams > 0) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is near its limit on streams."}
      - alert: StraitEdgeOutOfSourcePorts
        expr: increase(strait_edge_source_port_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has no port left to call a backend from. Add source_addresses."}
      - alert: StraitEdgeCertificateEnding
        expr: strait_edge_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "ACME has given {{ $labels.name }} no certificate that lasts another week."}

  - name: strait-master
    rules:
      - alert: StraitMasterStoreAway
        expr: strait_master_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has lost its database, and serves no sign-in, pillar or file."}
      - alert: StraitMasterNodeDiffers
        expr: strait_master_node_differs == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} differs from the other nodes in the {{ $labels.part }} of {{ $labels.tenant }}."}
      - alert: StraitMasterSourceFailing
        expr: strait_master_source_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot serve a source of the {{ $labels.part }} of {{ $labels.tenant }}; run master check."}
      - alert: StraitMinionsMissing
        expr: |
          max by (tenant) (strait_master_tenant_connected_minions and strait_master_tenant_served == 1)
            < 0.8 * max by (tenant) (max_over_time(strait_master_tenant_connected_minions[1h]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.tenant }} has lost over a fifth of its minions within the hour."}
      - alert: StraitPillarsFail
        expr: sum by (tenant) (rate(strait_master_refusals_total{reason="pillar_failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Pillars of {{ $labels.tenant }} fail. strait-master check names the file."}
      - alert: StraitMasterAtALimit
        expr: |
          sum by (tenant, reason) (rate(strait_master_refusals_total{reason=~"busy|over_budget|over_quota|tenant_full|too_many_connections|too_many_streams"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A limit keeps refusing minions: {{ $labels.reason }} {{ $labels.tenant }}"}
      - alert: StraitMasterCertificateEnding
        expr: strait_master_key_expiry_timestamp_seconds - time() < 14 * 86400
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.key }} of {{ $labels.tenant }} ends within two weeks."}
