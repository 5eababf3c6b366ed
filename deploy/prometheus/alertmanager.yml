# Alertmanager in docker-compose.yml. Alerts show on its page, and reach nobody until you fill in the receiver.
route:
  receiver: on-call
  # Only an incident has a group, so each is a page of its own.
  group_by: [alertname, agent, group]

receivers:
  - name: on-call

# While no worker runs, a growing backlog is no news.
inhibit_rules:
  - source_matchers: ['alertname="RunvitalsNoWorkers"']
    target_matchers: ['alertname="RunvitalsVerdictsLate"']
