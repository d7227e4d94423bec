#!/bin/sh
# Installs the agent CLIs that `make test-runtimes` drives, each from its makers' npm package, into a folder of their own.
#
#   tests/runner/runtimes/install.sh DIR [RUNTIME...]
#
# DIR/bin ends up holding them and the Node.js they run on. Nothing outside DIR is changed.
set -eu

mkdir -p "${1:?Usage: install.sh DIR [RUNTIME...]}/bin"
dir=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- claude codex gemini opencode openclaw qwen

# OpenClaw sets the floor: Node.js 24.16.
if [ ! -x "$dir/bin/node" ]; then
    if node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a == 24 && b >= 16 || a > 25 ? 0 : 1)' 2>/dev/null; then
        ln -s "$(command -v node)" "$dir/bin/node"
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$dir/node" --channel conda-forge 'nodejs>=24.16,<25'
        ln -s "$dir/node/bin/node" "$dir/bin/node"
    else
        echo "Node.js 24.16 or later is needed. Put it on PATH, or install micromamba and this script fetches it." >&2
        exit 1
    fi
fi
PATH="$dir/bin:$dir/node/bin:$PATH"

for runtime in "$@"; do
    case $runtime in
        claude) package=@anthropic-ai/claude-code@2.1.358 ;;
        codex) package=@openai/codex@0.177.3 ;;
        gemini) package=@google/gemini-cli@0.72.0 ;;
        opencode) package=opencode-ai@1.19.5 ;;
        openclaw) package=openclaw@2026.9.6 ;;
        qwen) package=@qwen-code/qwen-code@0.24.4 ;;
        *) echo "There is no runtime called $runtime." >&2; exit 1 ;;
    esac
    prefix="$dir/$runtime"
    [ "$(cat "$prefix/installed" 2>/dev/null)" = "$package" ] && continue
    # Install scripts may start the program, so they run afterwards, offline.
    npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel error "$package"
    "$(dirname "$0")/offline.sh" "$dir" "$(command -v npm)" rebuild --prefix "$prefix" --offline "${package%@*}"
    ln -sf "$prefix/node_modules/.bin/$runtime" "$dir/bin/$runtime"
    echo "$package" >"$prefix/installed"
done
