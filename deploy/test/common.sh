# shellcheck shell=bash disable=SC2034
# What the scripts of `make kind-test` and `make node-test` share.

# The upgrade starts from this commit's chart, values and image.
OLD_COMMIT=4824237
# This checkout's image is $IMAGE:test, and the old commit's is $IMAGE:$OLD_COMMIT.
IMAGE=localhost/fairweir
# The other two images, as the smoke test and the chart name them.
DEPLOY=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/..")
PAUSE_IMAGE=$(awk '$1 == "image:" {print $2}' "$DEPLOY/smoke-test.yaml")
SCHEDULER_REPOSITORY=$(awk '$1 == "repository:" && $2 ~ /kube-scheduler$/ {print $2}' "$DEPLOY/helm/fairweir/values.yaml")

die() {
  echo "error: $*" >&2
  exit 1
}

say() { echo "== $(date +%T) $*"; }

need() {
  local program
  for program; do command -v "$program" >/dev/null || die "$program is not on PATH"; done
}

# Runs a command until it succeeds. If it never does, shows what it said last.
wait_until() {
  local deadline=$((SECONDS + 240)) said
  until said=$("$@" 2>&1); do
    ((SECONDS < deadline)) || die "gave up waiting for: $*"$'\n'"$said"
    sleep 1
  done
}

export_old_source() { # DIRECTORY
  git cat-file -e "$OLD_COMMIT^{commit}" 2>/dev/null ||
    die "the upgrade starts from commit $OLD_COMMIT, which this clone lacks: run git fetch --unshallow"
  mkdir -p "$1"
  git archive "$OLD_COMMIT" | tar --extract --directory "$1"
}
