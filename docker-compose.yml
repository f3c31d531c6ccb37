# Kafka, Temporal on PostgreSQL, the Temporal UI and the example service. See docs/local-servers.md.
# For development: nothing is authenticated, so every port is published on loopback only.
name: ackflow

x-patience: &patience
  interval: 5s
  timeout: 10s
  retries: 24

x-kafka-image: &kafka-image apache/kafka:4.4.0
x-temporal-tools-image: &temporal-tools-image temporalio/admin-tools:1.31.2

# Two ActiveMQ Artemis brokers for a bridge, started only with `--profile amqp`. See docs/amqp.md.
x-artemis: &artemis
  image: apache/artemis:2.57.0-alpine
  profiles: [amqp]
  environment:
    ANONYMOUS_LOGIN: 'true'
  healthcheck:
    <<: *patience
    test: nc -z 127.0.0.1 5672

services:
  kafka:
    image: *kafka-image
    ports: ['127.0.0.1:9092:9092']
    volumes: ['kafka:/var/lib/kafka/data']
    environment:
      CLUSTER_ID: YWNrZmxvdy1jb21wb3NlIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # A client goes on to the address that the broker advertises, so the host and the containers each need their own.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: 'false'
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *patience
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list

  kafka-topics:
    image: *kafka-image
    depends_on:
      kafka: { condition: service_healthy }
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic orders --partitions 6

  postgres:
    image: postgres:16.10-alpine
    volumes: ['postgres:/var/lib/postgresql/data']
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: temporal
    healthcheck:
      <<: *patience
      # Over TCP, because the temporary server of the first start answers on the Unix socket.
      test: pg_isready --host 127.0.0.1 --username temporal

  temporal-schema:
    image: *temporal-tools-image
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: temporal
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        sql() { temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "$$@"; }
        migrate() {
          sql "$$1" create
          sql "$$1" setup-schema -v 0.0
          sql "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.2
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    ports: ['127.0.0.1:7233:7233']
    configs:
      - { source: temporal-dynamic-config, target: /etc/temporal/dynamic-config.yaml }
    environment:
      BIND_ON_IP: 0.0.0.0
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: temporal
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
    healthcheck:
      <<: *patience
      test: nc -z 127.0.0.1 7233

  temporal-namespace:
    image: *temporal-tools-image
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -uc]
    # Ends once the namespace serves a request, which is a few seconds after its creation.
    # A redelivered record is recognised for as long as the retention lasts, so that matches Kafka's seven days.
    command:
      - |
        for try in $$(seq 60); do
          temporal workflow count --namespace default && exit 0
          temporal operator namespace create --namespace default --retention 168h
          sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.52.1
    depends_on:
      temporal: { condition: service_healthy }
    ports: ['127.0.0.1:8233:8080']
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    healthcheck:
      <<: *patience
      test: wget -q -O /dev/null http://127.0.0.1:8080/healthz

  orders:
    build: { context: ., dockerfile: examples/orders/Dockerfile }
    depends_on:
      kafka-topics: { condition: service_completed_successfully }
      temporal-namespace: { condition: service_completed_successfully }
    environment:
      KAFKA_BROKERS: kafka:19092
      TEMPORAL_ADDRESS: temporal:7233
    # In place of a health check: ackflow exits when it cannot recover.
    restart: on-failure
    stop_grace_period: 1m

  artemis-near:
    <<: *artemis
    ports: ['127.0.0.1:5672:5672']
    volumes: ['artemis-near:/var/lib/artemis-instance']

  artemis-far:
    <<: *artemis
    ports: ['127.0.0.1:5673:5672']
    volumes: ['artemis-far:/var/lib/artemis-instance']

configs:
  temporal-dynamic-config:
    content: |
      system.enableEagerWorkflowStart: [{ value: true }]

volumes:
  artemis-near:
  artemis-far:
  kafka:
  postgres:
