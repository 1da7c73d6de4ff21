"""Starts SeaweedFS on the container's loopback, and nginx in front of it. Ends when any of them does."""

import http.client
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import bucket_list
import network

MASTER_PORT, VOLUME_PORT, FILER_PORT, S3_PORT, BUCKET_LIST_PORT = range(21001, 21006)
SCRATCH = Path("/tmp/s3")

SETTINGS = {
    # Each bucket would otherwise start with seven volumes, where one will do.
    "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1",
    # S3's own limit for a key.
    "WEED_FILER_OPTIONS_MAX_FILE_NAME_LENGTH": "1024",
    # Go would otherwise let the heap double after a burst of writes.
    "GOGC": "40",
    # Nothing else of the container's environment: with AWS keys in it, SeaweedFS would accept only those.
    "PATH": os.environ["PATH"],
}
MASTER = [
    "weed-master",
    "master",
    "-ip=127.0.0.1",
    f"-port={MASTER_PORT}",
    # The master learns all that it knows from the volume server, at each start.
    f"-mdir={SCRATCH}",
    # No election to wait for.
    "-peers=none",
    "-telemetry=false",
]
SERVER = [
    "weed",
    "server",
    "-ip=127.0.0.1",
    "-dir=/var/lib/s3",
    "-master=false",
    f"-master.peers=127.0.0.1:{MASTER_PORT}",
    f"-master.port={MASTER_PORT}",
    "-master.telemetry=false",
    f"-volume.port={VOLUME_PORT}",
    # A bucket takes a volume, and the default allows eight.
    "-volume.max=10000",
    # The default, 1 % of the disk, stops writes with gigabytes free.
    "-volume.minFreeSpace=100MiB",
    "-filer",
    f"-filer.port={FILER_PORT}",
    "-s3",
    f"-s3.port={S3_PORT}",
    "-s3.port.iceberg=0",
    # With no users it accepts any key, and any date in a signature.
    "-s3.iam=false",
    # As on S3.
    "-s3.allowDeleteBucketNotEmpty=false",
]


def wait_for(program: "subprocess.Popen[bytes]", port: int, path: str, expected: bytes) -> None:
    while program.poll() is None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        try:
            connection.request("GET", path)
            if expected in connection.getresponse().read():
                return
        except (OSError, http.client.HTTPException):
            pass
        finally:
            connection.close()
        time.sleep(0.05)
    sys.exit("SeaweedFS stopped as it started.")


def write_nginx_settings() -> Path:
    cluster = [
        *(f"listen {port};" for port in os.environ["LAB_CLUSTER_PORTS"].split()),
        *(f"deny {address};" for address in network.host_addresses()),
        *(f"allow {addresses};" for addresses in network.own_networks()),
    ]
    text = Path(__file__).with_name("nginx.conf").read_text()
    for name, value in {
        "CLUSTER": " ".join(cluster),
        "PORT_FOR_HOST": os.environ["LAB_PORT_FOR_HOST"],
        "SECRET": os.environ["LAB_SECRET"],
        "S3_PORT": str(S3_PORT),
        "BUCKET_LIST_PORT": str(BUCKET_LIST_PORT),
    }.items():
        text = text.replace(f"@{name}@", value)
    path = SCRATCH / "nginx.conf"
    path.write_text(text)
    return path


def main() -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir()
    master = subprocess.Popen(MASTER, env=SETTINGS)
    # A volume server that finds no master sleeps for two seconds.
    wait_for(master, MASTER_PORT, "/cluster/status", b'"IsLeader":true')
    server = subprocess.Popen(SERVER, env=SETTINGS)
    wait_for(server, MASTER_PORT, "/dir/status", f"127.0.0.1:{VOLUME_PORT}".encode())
    wait_for(server, S3_PORT, "/", b"ListAllMyBucketsResult")
    bucket_list.serve(BUCKET_LIST_PORT, FILER_PORT)
    # Last, so that a stand-in that answers can also be written to.
    subprocess.Popen(["nginx", "-e", "stderr", "-c", write_nginx_settings()])
    os.wait()
    sys.exit("A part of the S3 stand-in has stopped.")


if __name__ == "__main__":
    main()
