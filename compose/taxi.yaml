# The taxi example's services. Put your own in compose.override.yaml, beside this file.
services:
  # Answers in place of TLC's download host, with the files that `make seed` has published.
  source:
    image: ${AIRFLOW_LAB_CORE_IMAGE}
    user: ${AIRFLOW_LAB_USER}
    command: [nginx, -e, stderr, -c, /etc/source/nginx.conf]
    restart: unless-stopped
    security_opt: ["no-new-privileges"]
    logging:
      driver: json-file
      options: {max-size: 5m, max-file: "2"}
    # nginx opens /dev/stdout by name, which an arbitrary user may do only on a terminal.
    tty: true
    volumes:
      - ./source:/etc/source:ro
      - ../.lab/source:/srv/source:ro
