# Start this with `make up`, which supplies the AIRFLOW_LAB_* values and the settings from .env.
# Your own additions go in compose.override.yaml, beside this file.
# It stays within what both docker-compose 1.29 and Compose 2+ read.

x-service: &service
  image: ${AIRFLOW_LAB_CORE_IMAGE}
  # The scheduler and the triggerer exit when Postgres restarts.
  restart: unless-stopped
  security_opt: ["no-new-privileges"]
  logging:
    driver: json-file
    options: {max-size: 5m, max-file: "2"}

x-airflow: &airflow
  <<: *service
  image: ${AIRFLOW_LAB_IMAGE}
  user: ${AIRFLOW_LAB_USER}
  init: true
  # These keep no state, and a task cut short is retried after the next start.
  stop_signal: SIGKILL
  working_dir: /opt/airflow
  environment:
    AIRFLOW_CONFIG: /opt/airflow/config/airflow.cfg
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_LAB_AIRFLOW_PASSWORD}@postgres/airflow
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_LAB_FERNET_KEY}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_LAB_JWT_SECRET}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_LAB_API_SECRET}
    AIRFLOW__API__BASE_URL: http://localhost:${AIRFLOW_LAB_PORT}
    AIRFLOW__CELERY__BROKER_URL: redis://:${AIRFLOW_LAB_REDIS_PASSWORD}@redis/0
    AIRFLOW__CELERY__RESULT_BACKEND: redis://:${AIRFLOW_LAB_REDIS_PASSWORD}@redis/0
    LAB_DATA_DIR: /opt/airflow/data
    # Each thread would otherwise keep a heap of its own.
    MALLOC_ARENA_MAX: "2"
    # Each service would otherwise open all 600 of pytz's files as it starts.
    PYTZ_SKIPEXISTSCHECK: "1"
    # The user's id has no entry in the image's /etc/passwd.
    HOME: /tmp
    USER: airflow
  volumes:
    - ../dags:/opt/airflow/dags:ro
    - ../plugins:/opt/airflow/plugins:ro
    - ./airflow:/opt/airflow/config:ro
    - ../data:/opt/airflow/data
    - ../.lab/logs:/opt/airflow/logs
    - ../.lab/shared:/opt/airflow/shared

# No depends_on: the services import their code while Postgres starts, then wait for it.
services:
  postgres:
    <<: *service
    user: postgres
    command: [sh, /opt/lab/postgres/start.sh]
    # SIGINT is Postgres's clean shutdown that does not wait for clients.
    stop_signal: SIGINT
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${AIRFLOW_LAB_POSTGRES_PASSWORD}
      AIRFLOW_PASSWORD: ${AIRFLOW_LAB_AIRFLOW_PASSWORD}
    ports: ["127.0.0.1:${AIRFLOW_LAB_WAREHOUSE_PORT}:5432"]
    volumes: ["postgres:/var/lib/lab"]

  redis:
    <<: *service
    user: redis
    # Nothing is saved: the scheduler sends again whatever a lost queue held.
    command: [redis-server, --save, "", --requirepass, "${AIRFLOW_LAB_REDIS_PASSWORD}"]

  source:
    <<: *service
    user: ${AIRFLOW_LAB_USER}
    command: [nginx, -e, stderr, -c, /etc/source/nginx.conf]
    # nginx opens /dev/stdout by name, which an arbitrary user may do only on a terminal.
    tty: true
    volumes:
      - ./source:/etc/source:ro
      - ../.lab/source:/srv/source:ro

  api-server:
    <<: *airflow
    command: [python, -m, lab_runtime.service, api-server]
    ports: ["127.0.0.1:${AIRFLOW_LAB_PORT}:8080"]
    # It takes longest to start, and every task's heartbeat depends on it.
    cpu_shares: 4096

  scheduler:
    <<: *airflow
    command: [python, -m, lab_runtime.service, scheduler, --skip-serve-logs]

  dag-processor:
    <<: *airflow
    command: [python, -m, lab_runtime.service, dag-processor]

  triggerer:
    <<: *airflow
    command: [python, -m, lab_runtime.service, triggerer, --skip-serve-logs]

  worker:
    <<: *airflow
    command: [python, -m, lab_runtime.service, celery, worker, --skip-serve-logs, --without-mingle, --without-gossip]

volumes:
  postgres: {}
