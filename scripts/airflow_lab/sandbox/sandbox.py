"""A sandbox's seal, and what its gateway lets tasks do."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow_lab.cluster import engine, starting, wiring
from airflow_lab.cluster.services import Cluster
from airflow_lab.cluster.stand_ins.connections import USUAL_PORTS
from airflow_lab.errors import LabError
from airflow_lab.files import write_whole
from airflow_lab.project import bundled, masking
from airflow_lab.project.access import container_user, open_to_containers
from airflow_lab.project.config import split_address
from airflow_lab.project.stand_ins import S3, Address
from airflow_lab.sandbox import clock, services
from airflow_lab.sandbox.gateway import Gateway, Host, Kind, Mark, Policy
from airflow_lab.sandbox.seal import GATEWAY, Forward, seal
from airflow_lab.waiting import wait_until

SERVICE_START_SECONDS = 120


class Sandbox:
    def __init__(self, cluster: Cluster) -> None:
        """`cluster` is that of a project which `copy_project` has made."""
        self.cluster, self.project = cluster, cluster.project
        self.gateway = Gateway(cluster.project.state)
        self.policy = Policy(hosts=tuple(self._declared_hosts()))
        self._services_fresh_since: Mark | None = None

    def _declared_hosts(self) -> Iterator[Host]:
        for address, host in self.project.config.hosts.items():
            name, port = split_address(address)
            # The user's own folder, so that recordings land there. The gateway gets a copy.
            replies = self.project.user_folder / host.replies if host.replies else None
            yield Host(name, port, replies, tuple(host.reads), name if host.service else None)
        # Through the gateway, so that a drill can list and interrupt the writes.
        if self.cluster.stand_ins.objects:
            declared = self.project.config.declared_stand_ins.values()
            addresses = {one.address for one in declared if isinstance(one, S3) and one.address}
            for one in {Address(S3.service, USUAL_PORTS[S3.service]), *addresses}:
                yield Host(one.host, one.port, service=S3.service, holds_objects=True)

    def write_seal(self, *, with_clock: bool = False) -> None:
        """Compose refuses to start a sandbox without this file."""
        plan = self.cluster.stand_ins
        # Not `postgres` or `redis`: a DAG that names those means servers of its own, and must show in the verdict.
        direct = {wiring.POSTGRES_HOST: "postgres", wiring.REDIS_HOST: "redis", "api-server": "api-server"}
        direct |= {name: service for name, service in plan.hosts.items() if service != S3.service}
        image = starting.ensure_images(self.cluster).airflow
        bundled.unpack(self.project)
        open_to_containers(self.project)
        document = seal(
            self.project.state,
            services=[*wiring.SERVICES, *plan.services, *services.declared_services(self.project)],
            direct=direct,
            image=image,
            runtime=self.project.unpacked / "runtime",
            user=container_user(),
            forwards=[Forward(f"${{AIRFLOW_{one.setting}}}", one.service, one.port) for one in wiring.published(plan)],
        )
        if with_clock:
            clock.add_to_seal(self.project, document["services"])
        write_whole(self.project.seal, json.dumps(document, indent=1))

    def open_gateway(self) -> None:
        """Call it once the containers have started. Until then, no read has a reply."""
        self.gateway.wait_until_ready()
        self.know_secrets(self.cluster.secrets)
        self._services_fresh_since = self._services_fresh_since or self.gateway.mark()
        for host in self.policy.hosts:
            self._wait_for(host)

    def know_secrets(self, secrets: set[str]) -> None:
        """They are kept out of recordings, and `mask` hides them."""
        self.policy = replace(
            self.policy, secrets=tuple(set(filter(masking.is_worth_masking, secrets)).union(self.policy.secrets))
        )
        self.gateway.set_policy(self.policy)

    def mask(self, text: str) -> str:
        return masking.mask(text, self.policy.secrets)

    @contextmanager
    def allowing(self, **changes: Any) -> Iterator[None]:
        """Changes fields of the gateway's policy for a while."""
        before, self.policy = self.policy, replace(self.policy, **changes)
        try:
            self.gateway.set_policy(self.policy)
            yield
        finally:
            self.policy = before
            self.gateway.set_policy(before)

    def renew_services_that_were_written_to(self) -> None:
        """Replaces their containers and volumes, so that they remember nothing."""
        events = self.gateway.events_since(self._services_fresh_since) if self._services_fresh_since else []
        written = {event.host for event in events if event.kind is Kind.SERVICE_WRITE}
        for name in sorted(written):
            containers = [container.id for container in self.cluster.select(name)]
            volumes = engine.docker("inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", *containers).split()
            engine.docker("rm", "--force", *containers)
            if volumes:
                # Docker keeps a volume that another service shares.
                engine.run("volume", "rm", *volumes)
            self.cluster.compose.run("up", "--detach", "--no-deps", name)
        for host in self.policy.hosts:
            if host.service in written:
                self._wait_for(host)
        self._services_fresh_since = self.gateway.mark()

    def _wait_for(self, host: Host) -> None:
        if not host.service or host.holds_objects:
            return
        connect = ("bash", "-c", '</dev/tcp/"$0"/"$1"', host.service, str(host.port or 80))
        gateway = self.cluster.running(GATEWAY).id

        def listens() -> bool:
            return engine.run("exec", "--user", container_user(), gateway, *connect).returncode == 0

        if not wait_until(listens, seconds=SERVICE_START_SECONDS):
            log = self.cluster.redact(self.cluster.select(host.service)[0].log(20))
            raise LabError(f"{host.service} does not listen on port {host.port or 80}. Its last log lines:\n{log}")
