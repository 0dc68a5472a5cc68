package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
)

// Binding is what a namespace's policies hold a GitRepo's bundles to, whatever their fleet.yaml says.
type Binding struct {
	// Account means that the GitRepo's service account cannot be replaced.
	Account bool `json:"account,omitempty"`
	// Namespace means that nothing outside the GitRepo's targetNamespace may be read or written.
	Namespace bool `json:"namespace,omitempty"`
	// Selectors, if any, must have one that selects the target namespace.
	Selectors []*metav1.LabelSelector `json:"selectors,omitempty"`
	// Existing means that the release namespace is not created.
	Existing bool `json:"existing,omitempty"`
}

// rules are the sum of a namespace's Policies and GitRepoRestrictions.
type rules struct {
	v1alpha1.SourceRules
	accounts, namespaces []string
	selectors            []*metav1.LabelSelector
	requireAccount       bool
	mayCreate            bool
}

func rulesOf(objects Objects) map[string]*rules {
	all := map[string]*rules{}
	add := func(namespace string, source v1alpha1.SourceRules, accounts []string, anchor string) *rules {
		if all[namespace] == nil {
			all[namespace] = &rules{}
		}
		r := all[namespace]
		r.DefaultServiceAccount = cmp.Or(r.DefaultServiceAccount, source.DefaultServiceAccount)
		r.DefaultClientSecretName = cmp.Or(r.DefaultClientSecretName, source.DefaultClientSecretName)
		r.AllowedClientSecretNames = append(r.AllowedClientSecretNames, source.AllowedClientSecretNames...)
		for _, pattern := range source.AllowedRepoPatterns {
			r.AllowedRepoPatterns = append(r.AllowedRepoPatterns, fmt.Sprintf(anchor, pattern))
		}
		r.accounts = append(r.accounts, accounts...)
		return r
	}
	// Of two defaults, that of the first by name counts.
	for _, p := range slices.SortedFunc(slices.Values(objects.Policies), func(a, b *v1alpha1.Policy) int { return cmp.Compare(a.Name, b.Name) }) {
		r := add(p.Namespace, p.GitRepo, p.AllowedServiceAccounts, "^(?:%s)$")
		r.requireAccount = r.requireAccount || p.RequireServiceAccount
		r.mayCreate = r.mayCreate || p.AllowNamespaceCreation
	}
	for _, p := range slices.SortedFunc(slices.Values(objects.Restrictions), func(a, b *v1alpha1.GitRepoRestriction) int { return cmp.Compare(a.Name, b.Name) }) {
		r := add(p.Namespace, p.SourceRules, p.AllowedServiceAccounts, "%s")
		r.namespaces = append(r.namespaces, p.AllowedTargetNamespaces...)
		if p.AllowedTargetNamespaceSelector != nil {
			r.selectors = append(r.selectors, p.AllowedTargetNamespaceSelector)
		}
	}
	return all
}

// pathTraversal finds what could take a URL outside the pattern that it matches, once a client or a server has decoded it.
var pathTraversal = regexp.MustCompile(`[/:]\.\.|\\|(?i)%(2e|2f|5c|25)`)

// allowsSecret reports whether a Secret may serve as git or notification credentials.
func (r *rules) allowsSecret(name string) bool {
	return r == nil || len(r.AllowedClientSecretNames) == 0 || slices.Contains(r.AllowedClientSecretNames, name)
}

// bind returns a copy of the GitRepo with its defaults, what it is bound to,
// and why it is refused, if it is.
func (r *rules) bind(original *v1alpha1.GitRepo) (*v1alpha1.GitRepo, Binding, string) {
	if r == nil {
		return original, Binding{}, ""
	}
	repo := *original
	spec := &repo.Spec
	spec.ServiceAccount = cmp.Or(spec.ServiceAccount, r.DefaultServiceAccount)
	spec.ClientSecretName = cmp.Or(spec.ClientSecretName, r.DefaultClientSecretName)
	binding := Binding{
		Account:   r.requireAccount || r.DefaultServiceAccount != "" || len(r.accounts) > 0,
		Namespace: len(r.namespaces)+len(r.selectors) > 0,
		Selectors: r.selectors,
		Existing:  r.requireAccount && !r.mayCreate,
	}

	var faults []string
	among := func(field, value string, allowed []string) {
		if len(allowed) > 0 && !slices.Contains(allowed, value) {
			faults = append(faults, fmt.Sprintf("%s %q is not one of %s", field, value, strings.Join(allowed, ", ")))
		}
	}
	among("serviceAccount", spec.ServiceAccount, r.accounts)
	among("targetNamespace", spec.TargetNamespace, r.namespaces)
	if spec.ClientSecretName != "" {
		among("clientSecretName", spec.ClientSecretName, r.AllowedClientSecretNames)
	}
	if r.requireAccount && spec.ServiceAccount == "" {
		faults = append(faults, "serviceAccount is required")
	}
	if len(r.selectors) > 0 && spec.TargetNamespace == "" {
		faults = append(faults, "targetNamespace is required")
	}
	// Without the user part, which could otherwise be made to look like an allowed host.
	url := WithoutCredentials(strings.TrimSpace(spec.Repo))
	matches := func(pattern string) bool { ok, _ := regexp.MatchString(pattern, url); return ok } // a bad pattern allows nothing
	switch {
	case len(r.AllowedRepoPatterns) == 0:
	case pathTraversal.MatchString(url):
		faults = append(faults, fmt.Sprintf("repo %s has .., a backslash, or an encoded dot, slash or %%, with which it could leave allowedRepoPatterns", url))
	case !slices.ContainsFunc(r.AllowedRepoPatterns, matches):
		faults = append(faults, fmt.Sprintf("repo %s matches none of %s", url, strings.Join(r.AllowedRepoPatterns, ", ")))
	}
	if len(faults) == 0 {
		return &repo, binding, ""
	}
	return &repo, binding, fmt.Sprintf("refused by the policy of namespace %s: %s", repo.Namespace, strings.Join(faults, "; "))
}
