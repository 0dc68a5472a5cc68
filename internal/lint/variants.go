package lint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/offline"
)

// example stands for whatever a made-up cluster must have and nothing decides.
const example = "example"

// variant is one way in which a bundle is deployed.
type variant struct {
	// name is a customization's key, or names a cluster. It is empty for the bundle's own options.
	name    string
	options bundle.Options
	cluster *offline.Cluster
	madeUp  bool
}

// variants begins with the bundle's own options, if any cluster can get them.
func (l *linter) variants(b *bundle.Bundle, clusters []*offline.Cluster) (variants []variant) {
	add := func(name string, target v1alpha1.Target) {
		cluster := l.clusterFor(target)
		// Under FirstMatch only the entry itself applies, so that an earlier one cannot hide it.
		othersApply := name == "" || b.Config.TargetCustomizationMode == bundle.AllMatches
		options, deploy := b.Config.For(func(t v1alpha1.Target) bool {
			isThisEntry := name != "" && t == target
			return isThisEntry || (othersApply && cluster.Matches(t))
		})
		if deploy {
			options, _ = l.repo.Resolve(&bundle.Bundle{Config: bundle.Config{Options: options}}, cluster)
			variants = append(variants, variant{name, options, withPlaceholders(cluster, options), true})
		}
	}
	if len(clusters) == 0 {
		add("", v1alpha1.Target{})
	}
	for i, entry := range b.Config.Targets {
		add(fmt.Sprintf("targets[%d]", i), entry.Target)
	}
	for i, entry := range b.Config.TargetCustomizations {
		add(fmt.Sprintf("targetCustomizations[%d]", i), entry.Target)
	}
	for _, cluster := range clusters {
		if options, skipped := l.repo.Resolve(b, cluster); skipped == "" {
			variants = append(variants, variant{name: "cluster " + cluster.Name, options: options, cluster: cluster})
		}
	}
	return variants
}

// clusterFor makes up a cluster that meets a target's criteria.
func (l *linter) clusterFor(t v1alpha1.Target) *offline.Cluster {
	cluster := l.repo.MakeUp(cmp.Or(t.ClusterName, example), labelsFor(t.ClusterSelector))
	if t.ClusterGroup != "" || t.ClusterGroupSelector != nil {
		cluster.Groups = []*v1alpha1.ClusterGroup{{
			ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(t.ClusterGroup, example), Labels: labelsFor(t.ClusterGroupSelector)},
			Spec:       v1alpha1.ClusterGroupSpec{Selector: &metav1.LabelSelector{}},
		}}
	}
	return cluster
}

func labelsFor(selector *metav1.LabelSelector) map[string]string {
	labels := map[string]string{}
	if selector == nil {
		return labels
	}
	for _, e := range selector.MatchExpressions {
		if e.Operator == metav1.LabelSelectorOpIn && len(e.Values) > 0 {
			labels[e.Key] = e.Values[0]
		} else if e.Operator == metav1.LabelSelectorOpExists && labels[e.Key] == "" {
			labels[e.Key] = example
		}
	}
	maps.Copy(labels, selector.MatchLabels)
	return labels
}

var clusterField = regexp.MustCompile(`\.Cluster(Labels|Annotations|Values)((?:\.\w+)+)`)

// withPlaceholders gives a made-up cluster the fields that the values name, so
// that rendering gets as far as the chart.
func withPlaceholders(c *offline.Cluster, o bundle.Options) *offline.Cluster {
	meta := metav1.ObjectMeta{Name: c.Name, Namespace: c.Namespace, Labels: maps.Clone(c.Labels)}
	filled := &offline.Cluster{Cluster: &v1alpha1.Cluster{ObjectMeta: meta}, Groups: c.Groups}
	text, _ := json.Marshal([]any{o.Helm.Values, o.Helm.TemplateValues}) // They came from JSON.
	values := map[string]any{}
	for _, match := range clusterField.FindAllStringSubmatch(string(text), -1) {
		steps := strings.Split(match[2][1:], ".")
		// Different fields get different values, or their objects would seem to collide.
		value := example + "-" + strings.ToLower(strings.ReplaceAll(strings.Join(steps, "-"), "_", "-"))
		switch match[1] {
		case "Labels":
			metav1.SetMetaDataLabel(&filled.ObjectMeta, steps[0], cmp.Or(filled.Labels[steps[0]], value))
		case "Annotations":
			metav1.SetMetaDataAnnotation(&filled.ObjectMeta, steps[0], value)
		default:
			var nested any = value
			for _, step := range slices.Backward(steps) {
				nested = map[string]any{step: nested}
			}
			values = bundle.MergeValues(values, nested.(map[string]any))
		}
	}
	raw, _ := json.Marshal(values) // They are strings and maps.
	filled.Spec.TemplateValues = &runtime.RawExtension{Raw: raw}
	return filled
}
