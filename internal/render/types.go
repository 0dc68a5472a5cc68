// Package render turns a bundle's files into Kubernetes objects: plain YAML
// and JSON, a kustomization, a Helm chart, or a chart and then Kustomize.
package render

import (
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Input is one bundle as one cluster gets it. It is plain data, and survives
// a trip through JSON.
type Input struct {
	// Name and Dir are the bundle's.
	Name    string         `json:"name"`
	Dir     string         `json:"dir"`
	Files   bundle.Files   `json:"files"`
	Options bundle.Options `json:"options,omitzero"`
	// Namespace is the release namespace.
	Namespace    string                  `json:"namespace"`
	Revision     int                     `json:"revision,omitempty"`
	Upgrade      bool                    `json:"upgrade,omitempty"`
	Capabilities templating.Capabilities `json:"capabilities,omitzero"`
	// Chart is a whole chart, from its root, for a bundle that needs a download.
	// It replaces any chart in Files.
	Chart bundle.Files `json:"chart,omitempty"`
	// Cluster is needed only when Options.UsesCluster.
	Cluster bundle.ClusterContext `json:"cluster,omitzero"`
	// Decrypted holds what the ciphertext among the options' values stands for.
	Decrypted map[string]any `json:"decrypted,omitempty"`
	// Unopened says why some encrypted files were not decrypted. That matters only if a template turns out to read one.
	Unopened []bundle.Problem `json:"unopened,omitempty"`
	// ValuesFrom is laid over all other values, in order.
	ValuesFrom []ValuesSource `json:"valuesFrom,omitempty"`
	// EnableDNS is the operator's permission for charts to look up host names.
	EnableDNS bool `json:"enableDNS,omitempty"`
	// Nulls is set only to compare a chart with what another version of Helm made of it.
	Nulls templating.NullRule `json:"nulls,omitempty"`
	// ParsedCRDs is optional, and stays in its process.
	ParsedCRDs templating.ParsedCRDs `json:"-"`
}

// ValuesSource is YAML read from a cluster. Errors give Name and never Data.
type ValuesSource struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Lookup reads the cluster for a chart. Nil means offline.
type Lookup = templating.Lookup

// Output is a rendered bundle. It is plain data, and survives a trip through
// JSON. Only a chart has Hooks, CRDs, Notes and Values. Another bundle's hooks are among its Objects.
type Output struct {
	Objects []manifest.Object `json:"objects,omitempty"`
	Hooks   []manifest.Object `json:"hooks,omitempty"`
	// CRDs are the contents of a chart's crds/ folders.
	CRDs  []manifest.Object `json:"crds,omitempty"`
	Notes string            `json:"notes,omitempty"`
	// Values are the final ones, valuesFrom included, without the chart's defaults.
	Values   map[string]any   `json:"values,omitzero"`
	Warnings []bundle.Problem `json:"warnings,omitempty"`
	// Skipped are the files that were read for manifests, and hold something else.
	Skipped []manifest.Skipped `json:"skipped,omitempty"`
}
