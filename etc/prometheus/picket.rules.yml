# Prometheus alert rules for Picket. Scrape every node's HTTP listener as the job
# "picket". All nodes report on the whole cluster, so most rules merge them into
# one alert.
groups:
  - name: picket
    rules:
      - alert: PicketServiceBlocked
        # A node without a majority reports the cause "unknown", and has its own alert.
        expr: max by (cluster, service) (picket_service_state{state="blocked", cause!="unknown"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} should run and cannot. Run `picket why {{ $labels.service }}`."

      - alert: PicketNoMajority
        expr: picket_quorate == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} hears no majority. Check the network and the other members."

      - alert: PicketFenceStuck
        expr: max by (cluster, member) (picket_member_state{state="fencing"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.member }} is not confirmed off. `picket status` shows what its devices answer."

      - alert: PicketNodeUnreachable
        expr: up{job="picket"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Run `picket status` on another node."

      - alert: PicketAllNodesUnreachable
        # Clusters are remembered for an hour, since a dead node reports no name.
        expr: count by (cluster) (last_over_time(picket_info{cluster!=""}[1h])) unless count by (cluster) (picket_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.cluster }} answers."

      - alert: PicketWouldNotSurviveAFailure
        expr: min by (cluster) (picket_survives) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One more failure would be an outage. The first line of `picket status` says why."

      - alert: PicketMemberDown
        expr: max by (cluster, member) (picket_member_state{state=~"joining|suspect|lost|fenced|left"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} takes no part in the cluster. See `picket status`."

      - alert: PicketLinkDown
        expr: picket_link_up == 0 and on (instance, member) picket_member_reachable == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hears {{ $labels.member }}, but not at {{ $labels.address }}."

      - alert: PicketFenceDeviceFailing
        expr: max by (cluster, member) (picket_fence_failing_checks) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A fence device of {{ $labels.member }} fails its check. Run `picket doctor`."

      - alert: PicketNoStandbyInSync
        expr: max by (cluster, service) (picket_service_standbys_in_sync) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has no standby that could take over."

      - alert: PicketServiceFlapping
        expr: max by (cluster, service) (picket_service_recent_failovers) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps failing over. See `picket history`."

      - alert: PicketNodeTroubled
        expr: picket_troubles > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a fault of its own. Run `picket status` there."

      - alert: PicketPausesNearTolerance
        # The figure never falls, so only a new record counts.
        expr: picket_longest_pause_seconds > picket_tolerance_seconds / 2 and delta(picket_longest_pause_seconds[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} paused for over half of `tolerance`. Find the cause, or raise it."

      - alert: PicketLeftInMaintenance
        expr: max by (cluster, service) (picket_service_state{state="maintenance"})
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} is still in maintenance, and would not fail over."
