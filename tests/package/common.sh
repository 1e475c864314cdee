#!/usr/bin/env bash
# What the scripts here begin with. It leaves them in an empty folder outside the checkout.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)"
[[ -n "${WEIR_ENV:-}" ]] || exec "$root/tools/env" "$0" "$@"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

samples() { "$root/tools/samples.py" --join "$@"; }
installing() { samples "$@" "$root/docs/installing.md"; }
samples cpp "$root/README.md" >main.cc
samples text "$root/README.md" >expected
prints() { "$root/tests/docs/prints" "$work/expected" "$@"; }

# Fails unless what the command prints, on either stream, matches the pattern $1.
says() {
  local said
  said="$("${@:2}" 2>&1 | tr -s ' \n' ' ')" || true
  grep -qE -- "$1" <<<"$said" || { echo "${*:2} did not say '$1', but: $said" >&2 && return 1; }
}

# Unpacks a package into $1. By default it is for the cards of any other build, and shares its objects.
unpack_package() {
  (cd "$root" && ./bazelw build --noshow_progress //:package \
    --//packaging:cuda_architectures=compute_75,sm_80,sm_90 "${@:2}")
  mkdir "$1"
  tar -C "$1" -xf "$root/bazel-bin/weir.tar.gz"
}

configure() { CXX=g++ cmake -G Ninja --log-level=WARNING "$@"; }
