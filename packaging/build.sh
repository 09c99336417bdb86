# shellcheck shell=bash disable=SC2034
# Sourced by each script that makes a package. It builds the one program that they all hold, unless that is built already.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(mkdir -p "${CARGO_TARGET_DIR:-$root/target}" && cd "$_" && pwd)
out=$(mkdir -p "${1:-$build/dist}" && cd "$_" && pwd)
target=$(rustc -vV | sed -n 's/^host: //p')
export CARGO_TARGET_DIR=$build

case $target in
  # Naming the target keeps the flag away from build scripts and macros, which cannot be static.
  *-linux-*) export RUSTFLAGS="${RUSTFLAGS:-} -C target-feature=+crt-static" ;;
  # maturin would set this itself, and cargo would then compile again.
  *-darwin) export MACOSX_DEPLOYMENT_TARGET=${MACOSX_DEPLOYMENT_TARGET:-11.0} ;;
esac
cargo build --manifest-path "$root/Cargo.toml" --profile dist --locked --target "$target" --package longhaul
binary=$build/$target/dist/longhaul
version=$("$binary" --version | cut -d' ' -f2)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
