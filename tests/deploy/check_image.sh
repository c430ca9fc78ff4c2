#!/usr/bin/env bash
# Runs a built image as `docker run` would, with buildah: check_image.sh IMAGE
# Needs root, and a network namespace of its own, since the container shares this one and takes fixed ports.
# `make check-image` gives it one, and the CLI on the PATH.
set -euo pipefail

readonly image=$1 examples=$PWD/examples pyg=$PWD/tests/data/gnn
scratch=$(mktemp -d)
readonly scratch volume=$scratch/volume
container='' server=''

fail() {
  echo "error: $*" >&2
  cat "$scratch/log" >&2
  exit 1
}

# A field of the image's configuration, one word a line.
configured() { buildah inspect --type image --format "{{range .Docker.Config.$1}}{{println .}}{{end}}" "$image" | grep .; }

inside() { buildah run --isolation chroot --volume "$volume:/var/lib/orrery" "$container" -- "$@"; }

is_healthy() { inside "${health[@]:1}" 2>/dev/null; }

remote() { orrery --server 127.0.0.1:7411 --token-file "$scratch/token" "$@"; }

start() {
  container=$(buildah from --pull-never "$image")
  if is_healthy; then fail "the health check passes without a server"; fi
  inside "${entrypoint[@]}" 2>>"$scratch/log" &
  runner=$!
  for _ in {1..60}; do if is_healthy; then break; else sleep 1; fi; done
  is_healthy || fail "the container does not become healthy"
  inside cat token >"$scratch/token"
  server=$(remote server status --json | sed -n 's/.*"pid": \([0-9]*\).*/\1/p')
}

stop() {
  kill -TERM "$server"
  server=''
  wait "$runner" || fail "the server did not exit cleanly on SIGTERM"
  buildah rm "$container" >/dev/null
  container=''
}

clean_up() {
  if [[ $server ]]; then kill -KILL "$server" || true; fi
  if [[ $container ]]; then buildah rm "$container" >/dev/null; fi
  rm -rf "$scratch"
}
trap clean_up EXIT

ip link set lo up
mapfile -t entrypoint < <(configured Entrypoint)
mapfile -t health < <(configured Healthcheck.Test)
install -d -o 10001 -g 10001 -m 700 "$volume" # As Docker makes a named volume from the image's folder.
cd "$scratch"

start
[[ $(stat -c %u "/proc/$server") == 10001 ]] || fail "the server does not run as the image's user"
if orrery --server 127.0.0.1:7411 jobs list 2>/dev/null; then fail "a call without the token was let in"; fi
{
  remote simulate --collective all_reduce --size 1GiB --phys-topo fattree:128
  remote calibrate step "$examples/traces/cifar10" --name cifar10
  remote spot --model BERT
  remote gnn import --name demo --edges "$pyg/edges.npy" --features "$pyg/x.npy"
  remote gnn infer --graph demo --model "$pyg/residual.safetensors" --name scores
} >/dev/null
remote gnn get scores 7 >before
curl -fsS --noproxy '*' -o metrics http://127.0.0.1:7412/metrics
grep -q '^orrery_jobs_ended_total{kind="gnn_infer",state="succeeded"} 1' metrics || fail "the metrics miss a job"
cp token first-token
stop

start
cmp token first-token || fail "the token did not outlive the container"
remote gnn get scores 7 | cmp before || fail "the embeddings did not outlive the container"
stop
if grep -qFf token log; then fail "the token is in the log"; fi
echo "check-image: passed"
