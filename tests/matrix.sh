#!/usr/bin/env bash
# Runs the behaviour suite on each server, with the oldest and the newest Python and redis-py that we allow.
# It needs micromamba, which fetches the servers and the Pythons from conda-forge into .matrix/.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "make matrix needs micromamba on PATH" >&2; exit 2; }
export CI=true

SERVERS=(redis-server=6.2 redis-server=7.0 redis-server=8 valkey-server)
CLIENTS=("3.11 redis==6.4.0" "3.13 redis")

provide() {
  [ -d ".matrix/$1" ] || micromamba create --quiet --yes --prefix "$PWD/.matrix/$1" --channel conda-forge "$@" >&2
  echo "$PWD/.matrix/$1/bin"
}

failed=0
for client in "${CLIENTS[@]}"; do
  read -r version redis_py <<<"$client"
  python=$(provide "python=$version" pip)/python
  "$python" -m pip install --quiet --upgrade --editable . "$redis_py" hypothesis pytest pytest-xdist
  for server in "${SERVERS[@]}"; do
    binary=$(provide "$server")/${server%=*}
    echo "== $("$binary" --version | cut -d' ' -f1-3), $("$python" -V), $("$python" -m pip list --format=freeze | grep '^redis==')"
    TURNGUARD_TEST_SERVER=$binary "$python" -m pytest -q -n auto --no-header tests/{models,evidence,rules,turns,store,client} | tail -n 5 || failed=1
  done
done
exit $failed
