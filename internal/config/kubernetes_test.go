package config

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/model"
)

// fromCluster makes k's next snapshot, of objects as an API server would hold them.
func fromCluster(t *testing.T, k *Kubernetes, documents ...string) *Snapshot {
	t.Helper()
	objects, _, err := manifest.Parse("", []byte(strings.Join(documents, "---\n")))
	must(t, err)
	var items []*unstructured.Unstructured
	for _, o := range objects {
		o.SetNamespace(cmp.Or(o.GetNamespace(), "default"))
		o.SetUID(types.UID(idOf(o.Unstructured)))
		items = append(items, o.Unstructured)
	}
	return k.snapshot(items, time.Time{})
}

// group is faulty with the operator "in", which the CRD accepts.
func group(operator string) string {
	return object("ClusterGroup", "default", "spec: {selector: {matchExpressions: [{key: env, operator: "+operator+", values: [prod]}]}}")
}

func TestFaultyGroupWithNoLastGoodVersionStopsItsNamespace(t *testing.T) {
	t.Parallel()
	shop, theirs := repo("shop", "x"), repo("shop, namespace: other", "x")
	running := &Kubernetes{}
	good := fromCluster(t, running, shop, theirs, group("In"))
	for range 2 {
		if s := fromCluster(t, running, shop, theirs, group("in")); s.Hash != good.Hash || len(s.Warnings) != 1 {
			t.Errorf("the last good version is not in force; warnings %q", s.Warnings)
		}
	}
	restarted := &Kubernetes{}
	for range 2 {
		s := fromCluster(t, restarted, shop, theirs, group("in"))
		// A plan waits for bundles that were read with its SourceHash, and a refused GitRepo reads none.
		if r := s.Repo(name("shop")); !strings.Contains(r.Refusal, "ClusterGroup default/default") || r.SourceHash == good.Repo(name("shop")).SourceHash {
			t.Errorf("the GitRepo goes on, with refusal %q", r.Refusal)
		}
		if r := s.Repo(model.Name{Namespace: "other", Name: "shop"}); r.Refusal != "" {
			t.Errorf("another namespace is stopped: %s", r.Refusal)
		}
	}
	if s := fromCluster(t, restarted, shop, theirs, group("In")); s.Hash != good.Hash {
		t.Errorf("the corrected group leaves the refusal %q", s.Repo(name("shop")).Refusal)
	}
}

func TestFaultyPolicyAllowsNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ kind, fields string }{
		{"Policy", "gitRepo: {allowedRepoPatterns: ['a)|(.*']}"}, // valid once it is anchored
		{"Policy", "requireServiceAcount: true"},
		{"GitRepoRestriction", "allowedRepoPatterns: [shop, '(']"},
	} {
		k := &Kubernetes{}
		fromCluster(t, k, repo("shop", "x"), object(c.kind, "limits", ""))
		s := fromCluster(t, k, repo("shop", "x"), object(c.kind, "limits", c.fields))
		if got := s.Repo(name("shop")).Refusal; !strings.Contains(got, c.kind+" default/limits") {
			t.Errorf("%s: the refusal is %q", c.fields, got)
		}
	}
}

func TestFaultyClusterKeepsItsPlaceAndCannotBeReached(t *testing.T) {
	t.Parallel()
	s := fromCluster(t, &Kubernetes{}, repo("shop", "x"), object("Secret", "eu", "stringData: {value: text}"),
		object("Cluster", "eu, labels: {env: prod}", "spec: {kubeConfigSecret: eu, kubeConfigFile: eu}"))
	eu := s.Cluster(name("eu"))
	if eu == nil || eu.Labels["env"] != "prod" || s.Repo(name("shop")).Refusal != "" {
		t.Fatalf("got %+v, and the refusal %q", eu, s.Repo(name("shop")).Refusal)
	}
	if _, err := s.Kubeconfig(eu, false); err == nil || !strings.Contains(err.Error(), "keep one") {
		t.Errorf("got %v", err)
	}
}
