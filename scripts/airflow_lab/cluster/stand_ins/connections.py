"""How Airflow, and the libraries that tasks use, are pointed at the stand-ins."""

import json
from urllib.parse import quote

from airflow_lab.project.stand_ins import S3, Postgres, Smtp, StandIn, Warehouse

# A connection names the service and this port, whatever other address it has: that one may not suit the client.
USUAL_PORTS = {Postgres.service: 5432, S3.service: 9000, Smtp.service: 1025}
S3_URL = f"http://{S3.service}:{USUAL_PORTS[S3.service]}"
ANY_KEY = "airflow-lab"
REGION = "us-east-1"
SENDER = "airflow@example.com"

DEFAULTS = {
    S3.service: {
        # For every AWS service, and not S3 alone: some libraries know only this name.
        "AWS_ENDPOINT_URL": S3_URL,
        "AWS_ENDPOINT_URL_S3": S3_URL,
        "AWS_ACCESS_KEY_ID": ANY_KEY,
        "AWS_SECRET_ACCESS_KEY": ANY_KEY,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_REGION": REGION,
        # Polars and Delta Lake otherwise insist on HTTPS.
        "AWS_ALLOW_HTTP": "true",
        # A client would otherwise ask the machine's cloud provider for keys.
        "AWS_EC2_METADATA_DISABLED": "true",
    },
    Smtp.service: {
        # In place of SendGrid or SES, which would really send.
        "AIRFLOW__EMAIL__EMAIL_BACKEND": "airflow.utils.email.send_email_smtp",
        "AIRFLOW__SMTP__SMTP_HOST": Smtp.service,
        "AIRFLOW__SMTP__SMTP_PORT": str(USUAL_PORTS[Smtp.service]),
        "AIRFLOW__SMTP__SMTP_STARTTLS": "False",
        "AIRFLOW__SMTP__SMTP_SSL": "False",
    },
}


def definition(stand_in: StandIn, warehouse_url: str) -> str:
    """The value of AIRFLOW_CONN_<ID>."""
    if isinstance(stand_in, Warehouse):
        return warehouse_url
    host, port = stand_in.service, USUAL_PORTS[stand_in.service]
    if isinstance(stand_in, Postgres):
        # A URL, since projects also hand this variable to SQLAlchemy.
        user, password, name = (quote(part, safe="") for part in (stand_in.user, stand_in.password, stand_in.database))
        return f"postgresql://{user}:{password}@{host}:{port}/{name}"
    if isinstance(stand_in, S3):
        login = {"login": stand_in.key or ANY_KEY, "password": stand_in.secret or ANY_KEY}
        return json.dumps({"conn_type": "aws", **login, "extra": {"endpoint_url": S3_URL, "region_name": REGION}})
    # Airflow checks a server's certificate, and the stand-in's is self-signed.
    extra = {"from_email": SENDER, "disable_tls": True, "disable_ssl": True}
    login = {"login": SENDER, "password": ANY_KEY}
    return json.dumps({"conn_type": "smtp", "host": host, "port": port, **login, "extra": extra})
