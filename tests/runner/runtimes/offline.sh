#!/bin/sh
# Runs a command where an agent CLI can reach nothing real: loopback is the only network, the environment is cleared,
# HOME is thrown away afterwards, and no process outlives the command. Linux only.
#
#   tests/runner/runtimes/offline.sh DIR COMMAND [ARGUMENT...]
#
# DIR is the folder that install.sh filled.
set -eu

dir=$(cd "${1:?Usage: offline.sh DIR COMMAND [ARGUMENT...]}" && pwd)
shift
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
mkdir "$home/tmp"

# Root is needed only to bring loopback up. The CLIs behave differently for root, so they see an ordinary user.
unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
    env -i HOME="$home" TMPDIR="$home/tmp" LANG=C.UTF-8 PATH="$dir/bin:/usr/bin:/bin:/usr/sbin:/sbin" \
    AGENT_CLIS="$dir" \
    sh -c 'ip link set lo up && unshare --map-user=1000 --map-group=1000 "$@"; exit $?' offline "$@"
