#!/usr/bin/env bash
# Writes the chart's CRDs from the types in api/. They are templates, and not
# in crds/, because Helm upgrades only templates.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p .tools/bin
go -C scripts/codegen build -o "$PWD/.tools/bin/controller-gen" sigs.k8s.io/controller-tools/cmd/controller-gen
.tools/bin/controller-gen crd paths=./api/... output:crd:dir=charts/pushboat/templates/crds
