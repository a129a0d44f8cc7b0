# Cases for `promtool test rules`. Each lists every alert that fires, so a rule
# that fires where it should not fails too.
rule_files: [../../../etc/prometheus/picket.rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 1x20}
      - {series: 'picket_info{cluster="c",instance="a"}', values: 1x20}
      - {series: 'picket_quorate{cluster="c",instance="a"}', values: 1x20}
      - {series: 'picket_survives{cluster="c",instance="a"}', values: 1x20}
      - {series: 'picket_troubles{cluster="c",instance="a"}', values: 0x20}
      - {series: 'picket_member_state{cluster="c",instance="a",member="b",state="up"}', values: 1x20}
      - {series: 'picket_member_reachable{cluster="c",instance="a",member="b"}', values: 1x20}
      - {series: 'picket_link_up{cluster="c",instance="a",member="b",address="x"}', values: 1x20}
      - {series: 'picket_fence_failing_checks{cluster="c",instance="a",member="b"}', values: 0x20}
      - {series: 'picket_service_state{cluster="c",instance="a",service="db",state="running"}', values: 1x20}
      - {series: 'picket_service_standbys_in_sync{cluster="c",instance="a",service="db"}', values: 1x20}
      - {series: 'picket_service_recent_failovers{cluster="c",instance="a",service="db"}', values: 1x20}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: a fence that fails is one alert from all nodes, whatever the cause becomes
    interval: 1m
    input_series:
      - {series: 'picket_service_state{cluster="c",instance="a",service="db",state="blocked",cause="fencing"}', values: 1 stale}
      - {series: 'picket_service_state{cluster="c",instance="a",service="db",state="blocked",cause="fence-failed"}', values: _ 1x9}
      - {series: 'picket_service_state{cluster="c",instance="c",service="db",state="blocked",cause="fence-failed"}', values: _ 1x9}
      - {series: 'picket_member_state{cluster="c",instance="a",member="b",state="fencing"}', values: 1x9}
    promql_expr_test:
      - eval_time: 0m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketServiceBlocked"}', value: 1}
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketServiceBlocked"}', value: 1}
          - {labels: '{alertname="PicketFenceStuck"}', value: 1}

  - name: a node that is cut off does not call services blocked or links down
    interval: 1m
    input_series:
      - {series: 'picket_quorate{cluster="c",instance="a"}', values: 0x9}
      - {series: 'picket_service_state{cluster="c",instance="a",service="db",state="blocked",cause="unknown"}', values: 1x9}
      - {series: 'picket_member_reachable{cluster="c",instance="a",member="b"}', values: 0x9}
      - {series: 'picket_link_up{cluster="c",instance="a",member="b",address="x"}', values: 0x9}
    promql_expr_test:
      - eval_time: 9m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketNoMajority"}', value: 1}

  - name: every node is gone
    interval: 1m
    input_series:
      - {series: 'up{job="picket",instance="a"}', values: 1 0x9}
      - {series: 'picket_info{cluster="c",instance="a"}', values: 1 stale}
    promql_expr_test:
      - eval_time: 9m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketNodeUnreachable"}', value: 1}
          - {labels: '{alertname="PicketAllNodesUnreachable"}', value: 1}

  - name: a standby stays away
    interval: 1m
    input_series:
      - {series: 'picket_survives{cluster="c",instance="a"}', values: 0x20}
      - {series: 'picket_member_state{cluster="c",instance="a",member="b",state="lost"}', values: 1x20}
      - {series: 'picket_service_standbys_in_sync{cluster="c",instance="a",service="db"}', values: 0x20}
    promql_expr_test:
      - eval_time: 4m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketWouldNotSurviveAFailure"}', value: 1}
          - {labels: '{alertname="PicketMemberDown"}', value: 1}
          - {labels: '{alertname="PicketNoStandbyInSync"}', value: 1}

  - name: faults that break nothing yet
    interval: 1m
    input_series:
      - {series: 'picket_member_reachable{cluster="c",instance="a",member="b"}', values: 1x9}
      - {series: 'picket_link_up{cluster="c",instance="a",member="b",address="x"}', values: 0x9}
      - {series: 'picket_fence_failing_checks{cluster="c",instance="a",member="b"}', values: 1x9}
      - {series: 'picket_service_recent_failovers{cluster="c",instance="a",service="db"}', values: 3x9}
      - {series: 'picket_troubles{cluster="c",instance="a"}', values: 1x9}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketLinkDown"}', value: 1}
          - {labels: '{alertname="PicketFenceDeviceFailing"}', value: 1}
          - {labels: '{alertname="PicketServiceFlapping"}', value: 1}
          - {labels: '{alertname="PicketNodeTroubled"}', value: 1}

  - name: a long pause alerts for an hour
    interval: 1m
    input_series:
      - {series: 'picket_tolerance_seconds{cluster="c",instance="a"}', values: 3x90}
      - {series: 'picket_longest_pause_seconds{cluster="c",instance="a"}', values: 0 1 2x90}
    promql_expr_test:
      - eval_time: 1m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 2m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketPausesNearTolerance"}', value: 1}
      - eval_time: 70m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []

  - name: maintenance is forgotten
    interval: 1m
    input_series:
      - {series: 'picket_service_state{cluster="c",instance="a",service="db",state="maintenance"}', values: 1x300}
    promql_expr_test:
      - eval_time: 3h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 4h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PicketLeftInMaintenance"}', value: 1}
