# The lab's services. The tool adds ports, folders and settings (scripts/airflow_lab/cluster/wiring.py) and the
# AIRFLOW_LAB_* values. A project's own additions go in the files that `compose` in lab.toml names.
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
    AIRFLOW_CONFIG: /opt/lab/cluster/airflow.cfg
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${AIRFLOW_LAB_AIRFLOW_PASSWORD}@lab-postgres/airflow
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_LAB_FERNET_KEY}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_LAB_JWT_SECRET}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_LAB_API_SECRET}
    AIRFLOW__API__BASE_URL: http://localhost:${AIRFLOW_LAB_PORT}
    AIRFLOW__CELERY__BROKER_URL: redis://:${AIRFLOW_LAB_REDIS_PASSWORD}@lab-redis/0
    AIRFLOW__CELERY__RESULT_BACKEND: redis://:${AIRFLOW_LAB_REDIS_PASSWORD}@lab-redis/0
    LAB_DATA_DIR: /opt/airflow/data
    # Each thread would otherwise keep a heap of its own.
    MALLOC_ARENA_MAX: "2"
    # Each service would otherwise open all 600 of pytz's files as it starts.
    PYTZ_SKIPEXISTSCHECK: "1"
    # Otherwise __pycache__ folders would appear among the project's DAGs.
    PYTHONDONTWRITEBYTECODE: "1"
    # The user's id has no entry in the image's /etc/passwd.
    HOME: /tmp
    USER: airflow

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
    volumes: ["postgres:/var/lib/lab"]
    # The lab itself uses only this name, since a stand-in may take the name `postgres`.
    networks: {default: {aliases: [lab-postgres]}}

  redis:
    <<: *service
    user: redis
    networks: {default: {aliases: [lab-redis]}}
    # Nothing is saved: the scheduler sends again whatever a lost queue held.
    command: [redis-server, --save, "", --requirepass, "${AIRFLOW_LAB_REDIS_PASSWORD}"]

  api-server:
    <<: *airflow
    command: [python, -m, lab_runtime.service, api-server]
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
