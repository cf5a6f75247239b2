# For "promtool test rules". Each fault starts at minute 1, beside a healthy twin.
rule_files: [../prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="strait-edge", instance="bad"}', values: 1 0x60}
      - {series: 'up{job="strait-edge", instance="good"}', values: 1x61}
      - {series: 'up{job="another", instance="good"}', values: 0x61}
      - {series: 'process_open_fds{job="strait-master", instance="bad"}', values: 10 90x60}
      - {series: 'process_open_fds{job="strait-master", instance="good"}', values: 80x61}
      - {series: 'process_max_fds{job="strait-master", instance="bad"}', values: 100x61}
      - {series: 'process_max_fds{job="strait-master", instance="good"}', values: 100x61}
      - {series: 'strait_edge_backend_up{instance="bad"}', values: 1 0x60}
      - {series: 'strait_edge_backend_up{instance="good"}', values: 1 0 1x59}
      - {series: 'strait_edge_refusals_total{instance="bad", reason="no_backend"}', values: 0+5x61}
      - {series: 'strait_edge_refusals_total{instance="good", reason="unknown_name"}', values: 0+5x61}
      - {series: 'strait_edge_config_stale{instance="bad"}', values: 0 1x60}
      - {series: 'strait_edge_config_stale{instance="good"}', values: 0 1 0x59}
      - {series: 'strait_edge_streams{instance="bad"}', values: 10 90x60}
      - {series: 'strait_edge_streams{instance="good"}', values: 90x61}
      - {series: 'strait_edge_max_streams{instance="bad"}', values: 100x61}
      - {series: 'strait_edge_max_streams{instance="good"}', values: 0x61}
      - {series: 'strait_edge_source_port_errors_total{instance="bad"}', values: 0+1x61}
      - {series: 'strait_edge_source_port_errors_total{instance="good"}', values: 7x61}
      - {series: 'strait_edge_certificate_expiry_timestamp_seconds{instance="bad"}', values: 0x61}
      - {series: 'strait_edge_certificate_expiry_timestamp_seconds{instance="good"}', values: 700000x61}
      - {series: 'strait_master_store_up{instance="bad"}', values: 1 0x60}
      - {series: 'strait_master_store_up{instance="good"}', values: 1x61}
      - {series: 'strait_master_source_failing{tenant="bad"}', values: 0 1x60}
      - {series: 'strait_master_source_failing{tenant="good"}', values: 0x61}
      - {series: 'strait_master_node_differs{instance="bad"}', values: _ 1x60}
      - {series: 'strait_master_tenant_connected_minions{tenant="bad"}', values: 100 70x60}
      - {series: 'strait_master_tenant_connected_minions{tenant="good"}', values: 100 90x60}
      - {series: 'strait_master_tenant_connected_minions{tenant="suspended"}', values: 100 0x60}
      - {series: 'strait_master_tenant_served{tenant="bad"}', values: 1x61}
      - {series: 'strait_master_tenant_served{tenant="good"}', values: 1x61}
      - {series: 'strait_master_tenant_served{tenant="suspended"}', values: 1 0x60}
      - {series: 'strait_master_refusals_total{tenant="bad", reason="pillar_failed"}', values: 0+1x61}
      - {series: 'strait_master_refusals_total{tenant="bad", reason="over_quota"}', values: 0+1x61}
      - {series: 'strait_master_refusals_total{tenant="good", reason="key_pending"}', values: 0+1x61}
      - {series: 'strait_master_key_expiry_timestamp_seconds{tenant="bad"}', values: 1000000x61}
      - {series: 'strait_master_key_expiry_timestamp_seconds{tenant="good"}', values: 1300000x61}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing", instance="bad"} or ALERTS{alertstate="firing", tenant="bad"}))
        eval_time: 45m
        exp_samples: [{labels: "{}", value: 15}]
      - expr: max_over_time(ALERTS{alertstate="firing", instance!="bad", tenant!="bad"}[45m])
        eval_time: 45m
        exp_samples: []
