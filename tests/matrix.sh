#!/usr/bin/env bash
# Runs the behaviour suite on each server. It needs micromamba, which fetches them from conda-forge into .matrix/.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "make matrix needs micromamba on PATH" >&2; exit 2; }
export CI=true

failed=0
for server in redis-server=6.2 redis-server=7.0 redis-server=8 valkey-server; do
  folder=$PWD/.matrix/$server
  [ -d "$folder" ] || micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$server" >&2
  binary=$folder/bin/${server%=*}
  echo "== $("$binary" --version | cut -d' ' -f1-3)"
  TURNGUARD_TEST_SERVER=$binary .venv/bin/python -m pytest -q -rf --disable-warnings --tb=line -n auto --no-header -k "not fakeredis" \
    tests/{rules,turns,store,client,shared} tests/redis/test_access.py | tail -n 20 || failed=1
done
exit $failed
