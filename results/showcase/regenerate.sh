#!/bin/sh
# Replaces the run, its report and the gate's output. `make test-real` installs the servers and the model.
set -eu
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
export PATH="$root/.venv/bin:$PATH:$root/.tools/llama/bin:$root/.tools/real/bin"
export HF_HUB_OFFLINE=1
rm -rf run report.md gate.txt gate.xml

jevtime run scenario.toml --out run --require 'accuracy>=60%'
jevtime report run --require 'accuracy>=60%' --output report.md
gate_code=0
jevtime check run --require 'rules.on_time>=95%' --require 'rules.accuracy>=60%' --output gate.xml 2>gate.txt || gate_code=$?
cat gate.txt

# A server may log anything. The run's own files hold no path.
if grep -rlF -e "$root/" -e "$(cd "$root/.tools" && pwd -P)/" -e "$HOME/" run report.md gate.txt gate.xml; then
    echo "Those files hold a path of this machine." >&2
    exit 1
fi
exit "$gate_code"
