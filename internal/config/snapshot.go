// Package config holds the GitRepos, Clusters, ClusterGroups and Secrets that
// Pushboat is set up with, and follows changes to them.
package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
)

// Objects are what a Snapshot is made from.
type Objects struct {
	Repos        []*v1alpha1.GitRepo
	HelmOps      []*v1alpha1.HelmOp
	Clusters     []*Cluster
	Groups       []*v1alpha1.ClusterGroup
	Secrets      []*corev1.Secret
	ConfigMaps   []*corev1.ConfigMap
	Policies     []*v1alpha1.Policy
	Restrictions []*v1alpha1.GitRepoRestriction
	Schedules    []*v1alpha1.Schedule
	// Deleting are the GitRepos and HelmOps that only their finalizer keeps.
	Deleting []*Repo
	// Invalid says what is wrong with those of Repos and HelmOps that are not valid.
	Invalid map[model.Name]string
	// refused says, by namespace, why none of its GitRepos may be acted on.
	refused map[string]string
	// readSchedules are more Schedules, among them the stand-ins for those that could not be decoded.
	readSchedules []*Schedule
}

// governs reports whether a kind decides where its namespace's GitRepos deploy,
// or with which rights. To go on without such an object could remove workloads,
// or lift a limit.
func governs(kind string) bool {
	return kind == "ClusterGroup" || kind == "Policy" || kind == "GitRepoRestriction"
}

// refuse stops the GitRepos of a namespace, because an object that governs them is faulty.
// Of several reasons it keeps the alphabetically first, so that all processes agree.
func (o *Objects) refuse(namespace, id, fault string) {
	reason := fmt.Sprintf("refused until the %s is corrected: %s", id, fault)
	if o.refused == nil {
		o.refused = map[string]string{}
	}
	o.refused[namespace] = min(reason, cmp.Or(o.refused[namespace], reason))
}

// idOf names an object as "Kind namespace/name".
func idOf(u *unstructured.Unstructured) string {
	return ObjectID(u.GetKind(), u.GetNamespace(), u.GetName())
}

// ObjectID names an object as in Snapshot.Files.
func ObjectID(kind, namespace, name string) string {
	return kind + " " + cmp.Or(namespace, metav1.NamespaceDefault) + "/" + name
}

func (o *Objects) merge(more Objects, complete func(*Cluster) *Cluster) {
	o.Repos = append(o.Repos, more.Repos...)
	o.HelmOps = append(o.HelmOps, more.HelmOps...)
	o.Groups = append(o.Groups, more.Groups...)
	o.Secrets = append(o.Secrets, more.Secrets...)
	o.ConfigMaps = append(o.ConfigMaps, more.ConfigMaps...)
	o.Policies = append(o.Policies, more.Policies...)
	o.Restrictions = append(o.Restrictions, more.Restrictions...)
	o.Schedules = append(o.Schedules, more.Schedules...)
	for _, cluster := range more.Clusters {
		o.Clusters = append(o.Clusters, complete(cluster))
	}
}

// asRepos returns the GitRepos and the HelmOps, with neither policies nor hashes.
func (o *Objects) asRepos() (repos []*Repo) {
	for _, object := range o.Repos {
		repos = append(repos, &Repo{GitRepo: object})
	}
	for _, op := range o.HelmOps {
		repo, _ := RepoOf(op) // Invalid has its fault.
		repos = append(repos, repo)
	}
	return repos
}

// Snapshot is the whole configuration at one moment. It never changes.
type Snapshot struct {
	// Warnings are problems that left part of the configuration as it was, or unused.
	Warnings []string
	// Modified orders the snapshots of different processes.
	Modified time.Time
	// Hash covers everything but Secrets and kubeconfigs. That of a folder covers the keys of trusted signers too.
	Hash string

	repos          map[model.Name]*Repo
	names          []model.Name
	deleting       map[model.Name]*Repo
	webhookSecrets *sync.Map // caches the method WebhookSecrets, by its argument
	clusters       map[model.Name]*Cluster
	clusterNames   []model.Name
	namespaces     map[string]*Namespace
	secrets        map[model.Name]*corev1.Secret
	configMaps     map[model.Name]*corev1.ConfigMap
	policies       map[string]*rules // by namespace
	places         map[string]place  // by "Kind namespace/name"; nil unless the snapshot comes from a folder
	expiries       expiries
}

// Namespace holds what the GitRepos of one namespace can target, sorted by name.
type Namespace struct {
	Clusters  []*Cluster
	Groups    []*v1alpha1.ClusterGroup
	Schedules []*Schedule
	// Former is set for a moment after a change in a folder, oldest first.
	Former []FormerNamespace

	hash string
}

// Repo is a GitRepo, or what RepoOf makes of a HelmOp, with hashes by which stored state is known to be current.
type Repo struct {
	*v1alpha1.GitRepo
	// Chart is nil unless it is a HelmOp.
	Chart *Chart
	// SourceHash covers what decides the bundles, ScheduleHash when git is
	// polled, and PlanHash where the bundles go. None covers a secret.
	SourceHash, ScheduleHash, PlanHash string
	// SignersHash covers the public keys that it trusts, and is empty unless it has verify. It is
	// no part of SourceHash, since a change there resolves the charts' version ranges afresh.
	// Only a worker's is sure to be right: a receiver may not see the Secret.
	SignersHash string
	// Binding comes from the namespace's policies. Their defaults are already filled into Spec.
	Binding Binding
	// Refusal, if set, says why nothing may be fetched or changed for it.
	Refusal string
}

// Key is the GitRepo's full name.
func (r *Repo) Key() model.Name { return model.Name{Namespace: r.Namespace, Name: r.Name} }

// Cluster is a Cluster, with its kubeconfig if that comes from a file.
type Cluster struct {
	*v1alpha1.Cluster
	File *Kubeconfig
}

// Key is the Cluster's full name.
func (c *Cluster) Key() model.Name { return model.Name{Namespace: c.Namespace, Name: c.Name} }

// NewSnapshot indexes objects, which must be valid and have distinct names.
func NewSnapshot(objects Objects, modified time.Time, warnings []string) *Snapshot {
	s := &Snapshot{
		Modified:   modified,
		repos:      map[model.Name]*Repo{},
		deleting:   map[model.Name]*Repo{},
		clusters:   map[model.Name]*Cluster{},
		namespaces: map[string]*Namespace{},
		secrets:    map[model.Name]*corev1.Secret{},
		configMaps: map[model.Name]*corev1.ConfigMap{},
		policies:   rulesOf(objects),

		webhookSecrets: new(sync.Map),
	}
	for _, secret := range objects.Secrets {
		s.secrets[model.Name{Namespace: secret.Namespace, Name: secret.Name}] = secret
	}
	for _, configMap := range objects.ConfigMaps {
		s.configMaps[model.Name{Namespace: configMap.Namespace, Name: configMap.Name}] = configMap
	}
	s.indexTargets(objects)
	hashes := map[string]string{}
	for name, namespace := range s.namespaces {
		hashes[name] = namespace.hash
	}
	for _, repo := range objects.Deleting {
		s.deleting[repo.Key()] = repo
	}
	for _, repo := range objects.asRepos() {
		byPolicy := s.policies[repo.Namespace].bind(repo)
		repo.Refusal = cmp.Or(objects.Invalid[repo.Key()], objects.refused[repo.Namespace], byPolicy)
		repo.hash(s.Namespace(repo.Namespace))
		s.repos[repo.Key()] = repo
		hashes[repo.Key().String()] = repo.PlanHash
	}
	s.names = slices.SortedFunc(maps.Keys(s.repos), model.Name.Compare)
	s.Hash = model.Hash(hashes)
	s.hashSigners()
	s.Warnings = slices.Concat(warnings, s.scheduleWarnings())
	return s
}

func (s *Snapshot) indexTargets(objects Objects) {
	in := func(name string) *Namespace {
		if s.namespaces[name] == nil {
			s.namespaces[name] = &Namespace{}
		}
		return s.namespaces[name]
	}
	for _, cluster := range objects.Clusters {
		s.clusters[cluster.Key()] = cluster
		in(cluster.Namespace).Clusters = append(in(cluster.Namespace).Clusters, cluster)
	}
	s.clusterNames = slices.SortedFunc(maps.Keys(s.clusters), model.Name.Compare)
	for _, group := range objects.Groups {
		in(group.Namespace).Groups = append(in(group.Namespace).Groups, group)
	}
	for _, object := range objects.Schedules {
		in(object.Namespace).Schedules = append(in(object.Namespace).Schedules, newSchedule(object))
	}
	for _, schedule := range objects.readSchedules {
		in(schedule.Namespace).Schedules = append(in(schedule.Namespace).Schedules, schedule)
	}
	for _, n := range s.namespaces {
		slices.SortFunc(n.Schedules, func(a, b *Schedule) int { return a.Key().Compare(b.Key()) })
		slices.SortFunc(n.Clusters, func(a, b *Cluster) int { return a.Key().Compare(b.Key()) })
		slices.SortFunc(n.Groups, func(a, b *v1alpha1.ClusterGroup) int {
			return model.Name{Name: a.Name}.Compare(model.Name{Name: b.Name})
		})
		var hashes []string
		for _, c := range n.Clusters {
			hashes = append(hashes, model.Hash(c.Name, c.Labels, c.Annotations, c.Spec))
		}
		for _, g := range n.Groups {
			hashes = append(hashes, model.Hash(g.Name, g.Labels, g.Spec))
		}
		for _, schedule := range n.Schedules {
			hashes = append(hashes, schedule.hash())
		}
		n.hash = model.Hash(hashes)
	}
}

func (r *Repo) hash(targets *Namespace) {
	spec := r.Spec
	spec.Repo = WithoutCredentials(spec.Repo)
	r.SourceHash = model.Hash(spec.Repo, spec.Branch, spec.Revision, spec.Paths, spec.Bundles, spec.ForceSyncGeneration,
		spec.ClientSecretName, spec.HelmSecretName, spec.HelmSecretNameForPaths, spec.HelmRepoURLRegex, r.Refusal)
	if spec.Pin != nil {
		r.SourceHash = model.Hash(r.SourceHash, spec.Pin)
	}
	if spec.Decryption != nil { // The first release merged an encrypted values file like any other, so its scan will not do.
		r.SourceHash = model.Hash(r.SourceHash, spec.Decryption.Provider)
	}
	r.ScheduleHash = model.Hash(spec.PollingInterval, spec.DisablePolling)
	r.PlanHash = model.Hash(spec, r.Labels, r.Binding, r.Refusal, targets.hash)
	if r.Chart != nil {
		r.SourceHash = model.Hash(r.SourceHash, r.Chart)
		r.PlanHash = model.Hash(r.PlanHash, r.Chart)
	}
}

// Deleting returns a GitRepo that only its finalizer keeps, or nil. Repo does not return those.
func (s *Snapshot) Deleting(name model.Name) *Repo { return s.deleting[name] }

// DeletingNames lists the GitRepos that only their finalizer keeps.
func (s *Snapshot) DeletingNames() []model.Name { return slices.Collect(maps.Keys(s.deleting)) }

// Repo returns nil if there is no such GitRepo or HelmOp.
func (s *Snapshot) Repo(name model.Name) *Repo { return s.repos[name] }

// RepoNames lists the GitRepos and HelmOps in order. The caller must not change the list.
func (s *Snapshot) RepoNames() []model.Name { return s.names }

// Files gives the path of the file that defines each object, by "Kind namespace/name".
// It is empty unless the Snapshot comes from a folder.
func (s *Snapshot) Files() map[string]string {
	files := make(map[string]string, len(s.places))
	for id, at := range s.places {
		files[id] = at.file
	}
	return files
}

func (s *Snapshot) logRead(log *slog.Logger) {
	log.Info("read the configuration", "gitrepos", len(s.repos), "clusters", len(s.clusters))
}

// Size is the number of GitRepos and Clusters.
func (s *Snapshot) Size() int { return len(s.repos) + len(s.clusters) }

// Cluster returns nil if there is no such Cluster.
func (s *Snapshot) Cluster(name model.Name) *Cluster { return s.clusters[name] }

// ClusterNames lists the Clusters in order.
func (s *Snapshot) ClusterNames() []model.Name { return slices.Clone(s.clusterNames) }

// Namespace never returns nil.
func (s *Snapshot) Namespace(name string) *Namespace {
	if n := s.namespaces[name]; n != nil {
		return n
	}
	return &Namespace{}
}

// Secret returns the Secret, with stringData merged into data, or an error that names it.
func (s *Snapshot) Secret(namespace, name string) (*corev1.Secret, error) {
	key := model.Name{Namespace: namespace, Name: name}
	if secret := s.secrets[key]; secret != nil {
		return secret, nil
	}
	return nil, fmt.Errorf("the Secret %s does not exist", key)
}

// ConfigMap returns the ConfigMap, or an error that names it.
func (s *Snapshot) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	key := model.Name{Namespace: namespace, Name: name}
	if configMap := s.configMaps[key]; configMap != nil {
		return configMap, nil
	}
	return nil, fmt.Errorf("the ConfigMap %s does not exist", key)
}

// ChangedData returns the namespaces in which a Secret or ConfigMap differs from that of an earlier snapshot.
func (s *Snapshot) ChangedData(old *Snapshot) map[string]bool {
	changed := map[string]bool{}
	if old != nil && old != s {
		noteChanges(changed, old.secrets, s.secrets, func(a, b *corev1.Secret) bool { return reflect.DeepEqual(a.Data, b.Data) })
		noteChanges(changed, old.configMaps, s.configMaps, func(a, b *corev1.ConfigMap) bool {
			return maps.Equal(a.Data, b.Data) && reflect.DeepEqual(a.BinaryData, b.BinaryData)
		})
	}
	return changed
}

func noteChanges[T any](changed map[string]bool, old, next map[model.Name]*T, same func(a, b *T) bool) {
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(next)) {
		a, b := old[name], next[name]
		if a == nil || b == nil || !same(a, b) {
			changed[name.Namespace] = true
		}
	}
}
