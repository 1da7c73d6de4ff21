"""Endpoints that only a sandbox has. They read what Airflow stores encrypted, which the host cannot."""

import hashlib

from airflow.models import Connection, Variable
from airflow.sdk._shared.secrets_masker import should_hide_value_for_key
from airflow.utils.session import create_session
from fastapi import APIRouter

router = APIRouter(prefix="/sandbox")


@router.get("/variables")
def variables() -> dict[str, str]:
    """A value that Airflow would hide is given as its digest, which still shows whether it changed."""
    with create_session(scoped=False) as session:
        values = {one.key: one.val or "" for one in session.query(Variable)}
    return {
        key: hashlib.sha256(value.encode()).hexdigest() if should_hide_value_for_key(key) else value
        for key, value in values.items()
    }


@router.get("/secrets")
def secrets() -> list[str]:
    with create_session(scoped=False) as session:
        hidden = [one.val for one in session.query(Variable) if should_hide_value_for_key(one.key)]
        return [
            value
            for value in (*hidden, *(text for one in session.query(Connection) for text in (one.password, one.extra)))
            if value
        ]
