# The baseline: Airflow's defaults, set up the way its documented Compose file sets it up.
# Only the images are the lab's, since the official ones cannot be had without a registry.

x-airflow: &airflow
  image: ${IMAGE}
  user: "${RUN_AS}"
  init: true
  restart: always
  working_dir: /opt/airflow
  environment:
    HOME: /tmp
    USER: airflow
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ""
    AIRFLOW__API_AUTH__JWT_SECRET: ${PASSWORD}
    AIRFLOW__API__SECRET_KEY: ${PASSWORD}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${PASSWORD}@postgres/airflow
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${PASSWORD}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://redis:6379/0
    AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK: "true"
    AIRFLOW_CONN_WAREHOUSE: postgresql://airflow:${PASSWORD}@postgres:5432/warehouse
    LAB_DATA_DIR: /opt/airflow/data
    TAXI_SOURCE_URL: http://source:8000
  entrypoint: [sh, -c, 'airflow db check && exec airflow "$$@"', airflow]
  volumes:
    - ./dags:/opt/airflow/dags
    - ./plugins:/opt/airflow/plugins
    - ./data:/opt/airflow/data
    - ./.lab/logs:/opt/airflow/logs
  depends_on: &ready
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    init: {condition: service_completed_successfully}

x-check: &check {interval: 30s, timeout: 10s, retries: 5, start_period: 30s}

services:
  postgres:
    image: ${IMAGE}
    user: postgres
    restart: always
    stop_signal: SIGINT
    environment: {PGDATA: /var/lib/lab/data, PASSWORD: "${PASSWORD}"}
    command: [sh, /postgres.sh]
    ports: ["127.0.0.1:${POSTGRES_PORT}:5432"]
    volumes: ["postgres:/var/lib/lab", "./postgres.sh:/postgres.sh:ro"]
    healthcheck: {test: [CMD, pg_isready, -U, airflow], interval: 10s, retries: 5, start_period: 5s}

  redis:
    image: ${IMAGE}
    user: redis
    restart: always
    command: [redis-server, --protected-mode, "no", --dir, /tmp]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 10s, timeout: 30s, retries: 50, start_period: 30s}

  source:
    image: ${IMAGE}
    user: "${RUN_AS}"
    tty: true
    command: [nginx, -e, stderr, -c, /etc/source/nginx.conf]
    volumes: ["./compose/source:/etc/source:ro", "./.lab/source:/srv/source:ro"]

  init:
    <<: *airflow
    restart: "no"
    entrypoint: [sh, -c]
    command:
      - airflow db check && airflow db migrate
        && (airflow users create -u admin -p ${PASSWORD} -f Airflow -l Admin -r Admin -e admin@example.com || true)
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [api-server]
    ports: ["127.0.0.1:${API_PORT}:8080"]
    healthcheck: {<<: *check, test: [CMD, curl, --fail, "http://localhost:8080/api/v2/monitor/health"]}

  scheduler:
    <<: *airflow
    command: [scheduler]
    healthcheck: {<<: *check, test: [CMD, curl, --fail, "http://localhost:8974/health"]}

  dag-processor:
    <<: *airflow
    command: [dag-processor]
    healthcheck: {<<: *check, test: [CMD-SHELL, 'airflow jobs check --job-type DagProcessorJob --hostname "$$(hostname)"']}

  triggerer:
    <<: *airflow
    command: [triggerer]
    healthcheck: {<<: *check, test: [CMD-SHELL, 'airflow jobs check --job-type TriggererJob --hostname "$$(hostname)"']}

  worker:
    <<: *airflow
    command: [celery, worker]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, 'celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$(hostname)"']
    depends_on:
      <<: *ready
      api-server: {condition: service_healthy}

volumes:
  postgres: {}
