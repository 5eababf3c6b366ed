# The full stack on one machine, published on loopback only. See docs/deployment.md.
name: runvitals

x-runvitals: &runvitals
  build:
    context: .
    dockerfile: deploy/Dockerfile
  # A worker exits on any failed write, and relies on being started again.
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka:
      condition: service_healthy

x-ready: &ready
  test: [CMD, python, -c, "import os, urllib.request; urllib.request.urlopen(os.environ['READY_URL'])"]
  interval: 10s
  timeout: 5s
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # A topic that a producer made by accident would lack the settings that the workers need.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 30s
      start_period: 2m

  worker:
    <<: *runvitals
    command: [worker, --host, 0.0.0.0, --policy, /etc/runvitals/policy.toml]
    deploy:
      replicas: 2
    environment:
      RUNVITALS_BROKER: kafka:19092
      READY_URL: http://127.0.0.1:8788/readyz
    # Signals that wait for a lagging partition spill to a temporary file.
    volumes: ["./deploy/policy.toml:/etc/runvitals/policy.toml:ro", /tmp]
    healthcheck: *ready

  serve:
    <<: *runvitals
    command: [serve, --host, 0.0.0.0, --quiet]
    environment:
      RUNVITALS_BROKER: kafka:19092
      RUNVITALS_TOKEN: ${RUNVITALS_TOKEN:?set it in .env, as docs/deployment.md shows}
      RUNVITALS_INGEST_TOKEN: &metrics-token ${RUNVITALS_METRICS_TOKEN:?set it in .env, as docs/deployment.md shows}
      RUNVITALS_NAMED_TOKENS: ${RUNVITALS_NAMED_TOKENS:-}
      RUNVITALS_LINKS: &links ${RUNVITALS_LINKS:-}
      # The name that Prometheus calls it by. Loopback is always answered.
      RUNVITALS_ALLOWED_HOSTS: serve ${RUNVITALS_ALLOWED_HOSTS:-}
      READY_URL: http://127.0.0.1:8787/readyz
    ports: ["127.0.0.1:8787:8787"]
    # The page's view of the topics is a temporary file, too large for a tmpfs.
    volumes: [/tmp]
    healthcheck: *ready

  notify:
    <<: *runvitals
    command: [notify, --host, 0.0.0.0, --routes, /etc/runvitals/routes.toml, --data, /data]
    environment:
      RUNVITALS_BROKER: kafka:19092
      ALERTMANAGER_URL: http://alertmanager:9093
      RUNVITALS_LINKS: *links
      PAGE_URL: http://127.0.0.1:8787
      READY_URL: http://127.0.0.1:8789/readyz
    volumes: ["./deploy/routes.toml:/etc/runvitals/routes.toml:ro", "notify:/data"]
    tmpfs: [/tmp]
    healthcheck: *ready

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus/compose.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    configs:
      - source: metrics-token
        target: /etc/prometheus/runvitals-token

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

configs:
  metrics-token:
    content: *metrics-token

volumes:
  alertmanager:
  kafka:
  notify:
  prometheus:
