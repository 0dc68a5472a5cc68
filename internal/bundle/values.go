package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/manifest"
)

const (
	// TemplateStart opens a template in a value.
	TemplateStart = "${"
	// LabelReference followed by a label's name is a value that stands for
	// that label of the cluster.
	LabelReference = "global.fleet.clusterLabels."

	// ValuesFile holds a chart's default values.
	ValuesFile = "values.yaml"
)

// ClusterContext is what templates in values may know of a cluster.
type ClusterContext struct {
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Values are the Cluster's templateValues.
	Values map[string]any `json:"values,omitempty"`
}

// ContextOf leaves out the labels and annotations that kubectl and Rancher
// keep for themselves.
func ContextOf(c *v1alpha1.Cluster) ClusterContext {
	context := ClusterContext{
		Name:        c.Name,
		Namespace:   c.Namespace,
		Labels:      visible(c.Labels, "fleet.cattle.io/", "management.cattle.io/"),
		Annotations: visible(c.Annotations),
	}
	if raw := c.Spec.TemplateValues; raw != nil {
		// Anything but a map has no keys, and a template that asks for one fails.
		_ = json.Unmarshal(raw.Raw, &context.Values)
	}
	return context
}

// IsToolKey reports whether a label or annotation is one that kubectl or Rancher keeps for itself.
func IsToolKey(key string) bool {
	return strings.HasPrefix(key, "kubectl.kubernetes.io/") || strings.Contains(key, "cattle.io/")
}

func visible(all map[string]string, exceptions ...string) (shown map[string]string) {
	for key, value := range all {
		isException := slices.ContainsFunc(exceptions, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if IsToolKey(key) && !isException {
			continue
		}
		if shown == nil {
			shown = make(map[string]string, len(all))
		}
		shown[key] = value
	}
	return shown
}

// UsesCluster reports whether the values may depend on the ClusterContext.
func (o Options) UsesCluster() bool {
	templates := !o.Helm.DisablePreProcess
	uses := func(text string) bool {
		return strings.HasPrefix(text, LabelReference) || (templates && strings.Contains(text, TemplateStart))
	}
	for _, text := range o.Helm.TemplateValues {
		if templates && strings.Contains(text, TemplateStart) {
			return true
		}
	}
	return anyText(o.Helm.Values, uses)
}

// anyText reports whether a key or a string anywhere in value passes test.
func anyText(value any, test func(string) bool) bool {
	switch value := value.(type) {
	case string:
		return test(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyText(item, test) })
	case map[string]any:
		for key, item := range value {
			if test(key) || anyText(item, test) {
				return true
			}
		}
	}
	return false
}

// MergeValues lays over on base as Helm does with two values files: maps merge
// and all else replaces, null too. It changes neither, and shares parts of both.
func MergeValues(base, over map[string]any) map[string]any {
	if len(over) == 0 {
		return base
	}
	merged := make(map[string]any, len(base)+len(over))
	maps.Copy(merged, base)
	for key, value := range over {
		inner, isMap := value.(map[string]any)
		if under, wasMap := base[key].(map[string]any); isMap && wasMap {
			value = MergeValues(under, inner)
		}
		merged[key] = value
	}
	return merged
}

// ParseValues reads a values file, with numbers as float64. Its documents
// merge in order. The error is a Problem, and may quote the file.
func ParseValues(file string, data []byte) (values map[string]any, err error) {
	docs, err := manifest.Decode(file, data)
	if err != nil {
		return nil, err
	}
	for _, doc := range docs {
		fields, ok := withFloats(doc).(map[string]any)
		if !ok {
			return nil, Problem{File: file, Message: "values must be a map"}
		}
		values = MergeValues(values, fields)
	}
	return values, nil
}

// withFloats converts whole numbers, in place.
func withFloats(value any) any {
	switch value := value.(type) {
	case int64:
		return float64(value)
	case []any:
		for i, item := range value {
			value[i] = withFloats(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = withFloats(item)
		}
	}
	return value
}

// mergeValuesFiles moves the contents of every valuesFiles entry into Values,
// so that an edit to one cluster's file is no change for the others.
func (c *collector) mergeValuesFiles() {
	for prefix, o := range c.options.config.blocks() {
		h := &o.Helm
		ignored := prefix == "" && h.Chart == "" && h.Repo == ""
		if ignored && len(h.ValuesFiles) > 0 {
			c.warnings = append(c.warnings, c.options.problem("helm.valuesFiles",
				`helm.valuesFiles is ignored without helm.chart or helm.repo; for a chart in this folder, set helm.chart to "."`))
		}
		for i, ref := range h.ValuesFiles {
			key := fmt.Sprintf("%shelm.valuesFiles[%d]", prefix, i)
			name, err := Join(c.dir, strings.TrimLeft(ref, "/"))
			if err == nil {
				c.valuesFiles[name] = true
			}
			if err == nil && !ignored && c.overLimit() == nil {
				err = c.mergeValuesFile(h, name)
			}
			if _, located := errors.AsType[Problem](err); located {
				c.fail(name, err)
			} else if err != nil && !ignored {
				c.errors = append(c.errors, c.options.problem(key, "%s: %v", key, err))
			}
		}
		h.ValuesFiles = nil
	}
}

func (c *collector) mergeValuesFile(h *Helm, name string) error {
	data, err := c.tree.readFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	c.entries++
	c.size += len(data)
	if err := manifest.CheckIntact(name, data); err != nil {
		return err
	}
	if c.values.Expect(name, data) != nil || c.meter.Briefly(manifest.ParseCost(data)) != nil {
		return c.overLimit()
	}
	if !c.options.config.KeepEncrypted {
		if data, err = h.noteIfEncrypted(name, data); err != nil {
			return err
		}
	}
	values, err := ParseValues(name, data)
	// overLimit reports these two.
	_ = c.values.Add(values)
	_ = c.meter.Add(manifest.Size(values))
	h.Values = MergeValues(h.Values, values)
	return cmp.Or(err, c.overLimit())
}

// isValuesFile reports whether a file is only there for valuesFiles. A chart
// keeps its own defaults even when they are listed.
func (c *collector) isValuesFile(name string) bool {
	if !c.valuesFiles[name] {
		return false
	}
	_, _, err := c.resolve(path.Join(path.Dir(name), ChartFile))
	return err != nil || path.Base(name) != ValuesFile
}
