package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/testenv"
)

// contents is everything in a cluster's namespace.
type contents struct {
	values   map[ref]string
	uids     map[ref]types.UID
	releases map[string]map[int]string // the status of each revision, by release
	records  []string                  // the bundles that have one
}

func (c *cluster) read() (contents, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	found := contents{values: map[ref]string{}, uids: map[ref]types.UID{}, releases: map[string]map[int]string{}}
	for kind := range resources {
		list, err := c.objects(kind).List(ctx, metav1.ListOptions{})
		if err != nil {
			return found, err
		}
		for _, o := range list.Items {
			found.add(ref{kind, o.GetName()}, o)
		}
	}
	return found, nil
}

func (c *contents) add(r ref, o unstructured.Unstructured) {
	switch labels := o.GetLabels(); {
	case r.kind == "Secret" && labels["owner"] == "helm":
		if c.releases[labels["name"]] == nil {
			c.releases[labels["name"]] = map[int]string{}
		}
		revision, _ := strconv.Atoi(labels["version"])
		c.releases[labels["name"]][revision] = labels["status"]
	case r.kind == "ConfigMap" && labels["pushboat.dev/record"] != "":
		c.records = append(c.records, strings.TrimPrefix(r.name[:strings.LastIndex(r.name, "-")], "pushboat-"))
	case r == ref{"ConfigMap", "kube-root-ca.crt"}: // a controller puts it in every namespace
	case isFailedHook(o): // as in Helm, it stays until the hook runs again
	default:
		c.values[r], c.uids[r] = valueOf(r, o), o.GetUID()
	}
}

func isFailedHook(o unstructured.Unstructured) bool {
	return o.GetAnnotations()[testenv.KubeletAnnotation] == testenv.Failed && o.GetDeletionTimestamp() == nil
}

func valueOf(r ref, o unstructured.Unstructured) string {
	field := []string{"data", "value"}
	if r.kind == "Deployment" {
		field = []string{"spec", "template", "metadata", "annotations", "value"}
	}
	value, _, _ := unstructured.NestedString(o.Object, field...)
	if decoded, err := base64.StdEncoding.DecodeString(value); r.kind == "Secret" && err == nil {
		value = string(decoded)
	}
	if o.GetDeletionTimestamp() != nil {
		value += " (being deleted)"
	}
	return value
}

// differences lists every way in which the contents are not exactly the tree.
func (c contents) differences(want tree) []string {
	var found []string
	report := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	for r, o := range want.objects {
		if value, ok := c.values[r]; !ok {
			report("%s of bundle %s is missing", r, o.bundle)
		} else if value != o.value {
			report("%s of bundle %s holds %q, want %q", r, o.bundle, value, o.value)
		}
	}
	for r := range c.values {
		if _, ok := want.objects[r]; !ok {
			report("%s is left over", r)
		}
	}

	releases, records := maps.Clone(c.releases), slices.Clone(c.records)
	for bundle, f := range want.bundles {
		name := fullName(bundle)
		if i := slices.Index(records, name); i >= 0 {
			records = slices.Delete(records, i, i+1)
		} else {
			report("the record of %s is missing", name)
		}
		if f == chart {
			if delete(releases, name); !deployed(c.releases[name]) {
				report("release %s is not deployed: its revisions are %v", name, c.releases[name])
			}
		}
	}
	for name, revisions := range releases {
		report("release %s is left over: its revisions are %v", name, revisions)
	}
	for _, name := range records {
		report("the record of %s is left over", name)
	}
	slices.Sort(found)
	return found
}

// deployed reports whether the newest revision is deployed, and all others have ended.
func deployed(revisions map[int]string) bool {
	numbers := slices.Sorted(maps.Keys(revisions))
	if len(numbers) == 0 {
		return false
	}
	newest, older := numbers[len(numbers)-1], numbers[:len(numbers)-1]
	return revisions[newest] == "deployed" && !slices.ContainsFunc(older, func(n int) bool {
		return revisions[n] != "superseded" && revisions[n] != "failed" && revisions[n] != "uninstalled"
	})
}

// oracle judges the clusters by the commits that have been the branch's tip.
type oracle struct {
	clusters []*cluster
	// lasting holds the objects of every tip so far, and steady those of every
	// tip since the clusters last settled, when they had the UIDs in settled.
	lasting, steady map[ref]object
	settled         []contents

	tips     []tip
	pauses   []pause
	amnesia  amnesia
	reviewed int             // claims
	reported map[string]bool // by review

	mu     sync.Mutex
	claims []claim // not yet reviewed
}

func newOracle(clusters []*cluster, first tree) *oracle {
	return &oracle{clusters: clusters, lasting: maps.Clone(first.objects), reported: map[string]bool{}}
}

func (o *oracle) sawTip(t tip) {
	o.tips = append(o.tips, t)
	absent := func(r ref, _ object) bool { _, ok := t.tree.objects[r]; return !ok }
	maps.DeleteFunc(o.lasting, absent)
	maps.DeleteFunc(o.steady, absent)
}

// verdict is what one look at the clusters found.
type verdict struct {
	// differences may yet be mended. Losses are wrong deletions and skipped stages, which nothing mends.
	differences, losses []string
	contents            []contents
}

func (o *oracle) judge(tip tree) verdict {
	var v verdict
	for i, c := range o.clusters {
		found, err := c.read()
		if v.contents = append(v.contents, found); err != nil {
			v.differences = append(v.differences, fmt.Sprintf("%s: %v", c.name, err))
			continue
		}
		for _, d := range found.differences(tip) {
			v.differences = append(v.differences, c.name+": "+d)
		}
		if n := c.leaks.Load(); n > 0 {
			v.losses = append(v.losses, fmt.Sprintf("%s: a change that the canary refuses got here %d times", c.name, n))
		}
		deletions := c.deletions()
		for r := range o.lasting {
			if at, ok := deletions[r]; ok {
				v.losses = append(v.losses, fmt.Sprintf("%s: %s is in every commit, but was deleted at %s", c.name, r, at.Format("15:04:05.000")))
			}
		}
		for r := range o.steady {
			if was, is := o.settled[i].uids[r], found.uids[r]; was != is {
				v.losses = append(v.losses, fmt.Sprintf("%s: %s is in every commit of this round, but its UID went from %q to %q", c.name, r, was, is))
			}
		}
	}
	return v
}

// settle starts a round from a verdict that found nothing wrong.
func (o *oracle) settle(tip tree, v verdict) {
	o.steady, o.settled = maps.Clone(tip.objects), v.contents
	o.amnesia.snapshots = nil
}
