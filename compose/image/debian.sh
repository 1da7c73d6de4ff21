# Adds the Debian packages that are given as arguments.
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet --error-on=any
# --no-remove: a package that conflicts with one of the lab's servers must not take its place.
apt-get install --quiet --yes --no-install-recommends --no-remove \
    -o Dpkg::Options::=--force-confold -o Dpkg::Options::=--force-unsafe-io "$@"
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
