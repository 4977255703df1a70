# Sourced by the other scripts: where the project and its tools are.
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
tools="${TOOLS_DIR:-$root/.tools}"

PATH="$tools/bin:$tools/node/bin:$tools/rust/bin:$root/node_modules/.bin:$PATH"
export PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:$tools/nginx/bin:$tools/nginx/sbin"
