#!/usr/bin/env bash
# Builds the image, starts a real kubelet in namespaces of its own, and runs test/checks.sh there. It needs no Docker.
# Arguments choose among the checks. FAIRWEIR_TEST_NODE_CACHE names a directory that keeps tools and image layers.
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/test/common.sh

((EUID == 0)) || die "run this as root, who builds the images and writes the node's id map"
# shellcheck disable=SC1091
[[ $(source /etc/os-release && echo "$ID ${VERSION_ID:-} $(uname -m)") == "debian 12 x86_64" ]] ||
  die "this needs Debian 12 on amd64: elsewhere, use make kind-test"
grep -q '^cgroup .* cgroup .*memory' /proc/mounts || die "this needs cgroup v1: elsewhere, use make kind-test"
need apt-get curl flock gcc git ip nsenter openssl setpriv unshare
deploy/test/checks.sh --validate "$@"

# The node's unprivileged ids must be able to read it all.
umask 022
cache=${FAIRWEIR_TEST_NODE_CACHE:-}
if [[ $cache ]]; then
  mkdir -p "$cache"
  NODE_DIR=$(readlink -f "$cache")
  [[ -O $NODE_DIR && (-e $NODE_DIR/fairweir.lock || -z $(ls -A "$NODE_DIR")) ]] ||
    die "$cache must belong to root, and be empty or left by an earlier run"
else
  NODE_DIR=$(mktemp --directory --tmpdir fairweir-node.XXXXXX)
  chmod 755 "$NODE_DIR"
fi
export NODE_DIR
node=$NODE_DIR/src/deploy/test/node.sh
exec {lock}>"$NODE_DIR/fairweir.lock"
flock --nonblock $lock || die "another run is using $NODE_DIR"

finish() {
  local status=$?
  [[ ! -x $node ]] || "$node" down
  [[ $cache ]] || rm -rf --one-file-system "$NODE_DIR"
  exit "$status"
}
trap finish EXIT

setpriv --reuid 65534 --regid 65534 --clear-groups test -r "$NODE_DIR/fairweir.lock" ||
  die "other users cannot read $NODE_DIR: set FAIRWEIR_TEST_NODE_CACHE to a directory that they can"

rm -rf "${NODE_DIR:?}"/{bin,src,old}
mkdir "$NODE_DIR"/{bin,src}
export_old_source "$NODE_DIR/old"
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --files-from - --ignore-failed-read --mode a+rX | tar --extract --no-same-owner --directory "$NODE_DIR/src"
.venv/bin/python -c 'import sys; from tests.support.tools import require; print(*map(require, sys.argv[1:]), sep="\n")' \
  etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm |
  xargs --no-run-if-empty --delimiter '\n' install --target-directory "$NODE_DIR/bin"

unshare --mount --pid --fork --kill-child --mount-proc deploy/test/images.sh
say "Starting the node"
"$node" up {lock}>&-
"$node" in env OLD_SOURCE="$NODE_DIR/old" ON_NODE=env deploy/test/checks.sh "$@"
