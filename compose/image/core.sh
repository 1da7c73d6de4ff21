# Runs while the core image is built: installs Debian's packages and the locked Python packages.
set -eu
export DEBIAN_FRONTEND=noninteractive
venv=/opt/venv/airflow
site_packages=$venv/lib/python3.13/site-packages

from_debian() {
    apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io \
        -o 'Dpkg::Options::=--path-exclude=/usr/share/locale/*' "$@"
}

from_pypi() {
    python3 -m venv /opt/uv
    /opt/uv/bin/pip install --quiet --no-cache-dir -r /opt/lab/locks/uv.txt
    /opt/uv/bin/uv venv --quiet --python /usr/bin/python3 $venv
    /opt/uv/bin/uv pip install --quiet --no-cache --require-hashes --python $venv -r /opt/lab/locks/airflow.txt
    # Services cannot write here, so they would compile anew at every start. Nobody imports the libraries' own tests,
    # and a few files are templates that do not compile.
    $venv/bin/python -m compileall -qq -j 0 -x '/(pandas|numpy|pyarrow|libcst)/(.*/)?tests/' $site_packages || true
}

mkdir -p /etc/postgresql-common
echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf
apt-get update
from_debian ca-certificates python3 python3-venv
python3 /opt/lab/image/trust.py /opt/lab/image/host-ca.crt

# Side by side, since each spends much of its time downloading. Python's output is kept for last, where a failure shows.
from_pypi > /tmp/python.log 2>&1 &
from_debian curl git iproute2 libfaketime libseccomp2 nginx postgresql-17 redis-server tzdata wget
wait $! || { cat /tmp/python.log; exit 1; }

echo /opt/lab/cluster/runtime > $site_packages/lab-runtime.pth
# @task.virtualenv asks uv for the system's `python`, and by default expects to see Airflow's packages there.
ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/
ln -s /usr/bin/python3 /usr/local/bin/python
mkdir -p /usr/lib/python3/dist-packages
echo $site_packages > /usr/lib/python3/dist-packages/airflow.pth

# Containers run under the user's own id, whichever that is. Astro's projects know this folder by another name.
install -d -m 1777 /opt/airflow
ln -s /opt/airflow /usr/local/airflow

rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /etc/ssl/private/* /tmp/python.log
