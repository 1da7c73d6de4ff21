"""The gateway's addresses for names, and its routes."""

from ipaddress import IPv4Network

import pytest

from lab_runtime.gateway import dns
from lab_runtime.gateway.names import AddressBook
from lab_runtime.gateway.policy import Host, Policy, Route


def test_each_name_keeps_an_address_of_its_own_until_they_run_out():
    book = AddressBook(IPv4Network("192.0.2.0/29"))
    addresses = {name: book.address(name) for name in "abcdef"}
    assert len(set(addresses.values())) == 6
    assert book.address("a") == addresses["a"]
    assert book.address("g") == addresses["b"]
    assert book.names[addresses["b"]] == "g"


def test_a_lookup_ignores_case_and_a_broken_one_is_dropped():
    assert dns.parse_question(dns.query("Postgres")).name == "postgres"
    assert dns.parse_question(dns.query("postgres")[:-3]) is None


@pytest.mark.parametrize(
    ("name", "port", "route"),
    [
        ("unknown.test", 443, Route.WEB),
        ("unknown.test", 8000, Route.BLOCKED),
        ("jobs", 8000, Route.WEB),
        ("db.test", 5432, Route.OPEN),
        ("db.test", 5433, Route.BLOCKED),
        ("jobs", 5432, Route.BLOCKED),
    ],
)
def test_only_the_declared_pair_of_name_and_port_is_let_through(name, port, route):
    assert Policy((Host("jobs", 8000),), open=frozenset({("db.test", 5432)})).route(name, port) is route
