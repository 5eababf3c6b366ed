# These watch the monitor, whose silence would otherwise look like health. Verdicts and incidents come from `notify`.
# Remove the groups of parts that you do not run. Jobs must be named runvitals-worker, -serve and -notify.
groups:
  - name: runvitals-processes
    rules:
      - alert: RunvitalsProcessDown
        expr: up{job=~"runvitals-.+"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} cannot be scraped"
          description: Read its log. If serve is running, check the token that Prometheus sends.
      - alert: RunvitalsProcessRestarting
        expr: changes(process_start_time_seconds{job=~"runvitals-.+"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} keeps restarting"
          description: The last line of its previous log names the cause. With none, suspect its memory limit.

  - name: runvitals-workers
    rules:
      - alert: RunvitalsNoWorkers
        expr: absent(runvitals_worker_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is judging runs
          description: Check the workers and Kafka. Events wait in the topic, and are judged once a worker is back.
      - alert: RunvitalsPartitionsUnjudged
        expr: >-
          max(runvitals_worker_topic_partitions) - sum(runvitals_worker_partitions * runvitals_worker_ready) > 0
          and on () runvitals_worker_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no ready worker, so their runs are not judged"
          description: A worker's /readyz says why it is not ready. Check too that every worker is scraped.
      - alert: RunvitalsVerdictsLate
        # Serve measures from outside, so it also sees a worker that is too stuck to know.
        expr: max(runvitals_worker_lag_seconds or runvitals_group_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The workers are {{ $value | humanizeDuration }} behind"
          description: Add workers, up to one a partition. If one partition lags alone, one run floods it.
      - alert: RunvitalsEventsLost
        # A worker finds a loss as it starts, before its first scrape, where increase() is blind.
        expr: >-
          increase(runvitals_worker_records_lost_total[30m]) > 0
          or (runvitals_worker_records_lost_total > 0 and time() - process_start_time_seconds < 1800)
        labels: {severity: critical}
        annotations:
          summary: Retention deleted events before they were judged
          description: Verdicts on the runs of that time may be missing or wrong. Raise the events topic's retention.
      - alert: RunvitalsRunNotJudged
        expr: sum by (kind) (increase(runvitals_worker_rejects_total{kind=~"fold_failed|state_too_large"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A valid event could not be judged ({{ $labels.kind }})"
          description: The rejects topic has its place and the cause. Other runs are not affected.
      - alert: RunvitalsInvalidEvents
        expr: sum(rate(runvitals_worker_rejects_total{kind="invalid"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A producer keeps writing invalid events to Kafka
          description: The rejects topic names the field. That producer's runs are judged on part of their events.
      - alert: RunvitalsIncidentsOff
        expr: runvitals_incidents_enabled == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The worker on {{ $labels.instance }} judges runs, but no incidents"
          description: It was started with --no-incidents. A dead tool pages once for each run, and a missed job never.
      - alert: RunvitalsIncidentsLate
        # Incidents wait for every partition, so late verdicts are the same news.
        expr: >-
          max(runvitals_incidents_lag_seconds) > 60
          unless on () (runvitals_worker_lag_seconds > 60 or runvitals_group_lag_seconds > 60)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Incidents are {{ $value | humanizeDuration }} behind"
          description: Look for a partition that no worker is judging. Meanwhile a dead tool pages once for each run.

  - name: runvitals-serve
    rules:
      - alert: RunvitalsNoServer
        expr: absent(runvitals_view_age_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server is taking events or showing the page
          description: Clients queue events for a while and then drop them, and their runs will look silent.
      - alert: RunvitalsServerImpaired
        expr: runvitals_server_problems{code=~"store_failing|broker_away|workers_unknown|view_stale|receiver_failing"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "serve on {{ $labels.instance }} reports {{ $labels.code }}"
          description: The page, or /v1/status, gives the cause.
      - alert: RunvitalsPublisherAtFault
        expr: max by (code) (runvitals_server_problems{code=~"clock_behind|events_unkeyed|keys_mixed|digests_unsealed"}) == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Some runs cannot be judged well: {{ $labels.code }}"
          description: The page, or /v1/status, names a run and the cure.
      - alert: RunvitalsIngestRefusing
        expr: sum by (status) (rate(runvitals_ingest_requests_total{status=~"401|403|5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Ingest keeps answering {{ $labels.status }}"
          description: With 401 or 403 an agent has the wrong token, and goes unwatched. With 503, look at the store.
      - alert: RunvitalsInvalidLines
        expr: sum(rate(runvitals_ingest_rejects_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A client keeps posting invalid events
          description: The answer to each request names the line and the field.

  - name: runvitals-notify
    rules:
      - alert: RunvitalsNoNotifier
        expr: absent(runvitals_notify_kafka_up == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No notifier is reading verdicts, so nobody is told of them
          description: Check notify and Kafka. Do not trust recoveries meanwhile, as alerts that are not resent lapse.
      - alert: RunvitalsNotificationsStuck
        expr: runvitals_notify_oldest_pending_seconds > 300 and runvitals_notify_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "Notifications are not reaching {{ $labels.receiver }}"
          description: They are kept and retried. Try the receiver with `runvitals notify --test`.
      - alert: RunvitalsOutboxFailing
        expr: runvitals_notify_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The notifier cannot write its outbox, so nobody is told of new trouble
          description: Free its disk. It then goes on from where it stopped.
      - alert: RunvitalsNotificationsDropped
        expr: increase(runvitals_notify_dropped_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notifications for {{ $labels.receiver }} were given up"
          description: The notifier's log says why. The page still lists the runs.

  # An agent that starts no runs raises no verdicts. Its own past shows how long a pause is usual.
  - name: runvitals-agents
    interval: 1m
    rules:
      - record: agent:runvitals_last_run_started:timestamp_seconds
        expr: max by (agent) (runvitals_last_run_started_timestamp_seconds{agent!=""})
      - record: agent:runvitals_pause_before_run:seconds
        expr: >-
          agent:runvitals_last_run_started:timestamp_seconds
          - agent:runvitals_last_run_started:timestamp_seconds offset 1m > 0
      - alert: RunvitalsAgentStoppedStartingRuns
        # Eight days hold a weekend, and one day of runs holds a night. With no server up to date, every
        # agent would seem to have stopped.
        expr: >-
          time() - max_over_time(agent:runvitals_last_run_started:timestamp_seconds[8d])
          > clamp_min(2 * max_over_time(agent:runvitals_pause_before_run:seconds[8d]), 1800)
          and sum_over_time(agent:runvitals_pause_before_run:seconds[8d]) >= 86400
          and count_over_time(agent:runvitals_pause_before_run:seconds[8d]) >= 3
          and on () runvitals_view_age_seconds < 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has started no run for {{ $value | humanizeDuration }}"
          description: That is over twice its longest recent pause. Check its scheduler, its queue and its token.
