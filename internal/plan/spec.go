package plan

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/model"
)

// Spec is all that a deploy job needs to know of a bundle. Clusters that get
// the same options share one.
type Spec struct {
	Dir string `json:"dir"`
	// Content is the hash of the bundle's files.
	Content string         `json:"content"`
	Options bundle.Options `json:"options,omitzero"`
	// User is the service account to impersonate, as a user name.
	User      string `json:"user,omitempty"`
	ForceSync int64  `json:"forceSync,omitempty"`
}

// DefaultAgentNamespace holds the service accounts of a Cluster that names no other.
const DefaultAgentNamespace = "cattle-fleet-system"

// specFor lays the GitRepo's settings over a bundle's options. It returns
// whether the bundle is paused apart, since pausing changes nothing that is deployed.
func specFor(repo v1alpha1.GitRepoSpec, b *bundle.Bundle, cluster *v1alpha1.Cluster) (spec Spec, paused bool) {
	o := b.Config.Options
	o.Namespace = cmp.Or(repo.TargetNamespace, o.Namespace)
	o.ServiceAccount = cmp.Or(repo.ServiceAccount, o.ServiceAccount)
	o.KeepResources = o.KeepResources || repo.KeepResources
	if repo.CorrectDrift != nil && repo.CorrectDrift.Enabled {
		o.CorrectDrift = *repo.CorrectDrift
	}
	paused, o.Paused = o.Paused, false
	spec = Spec{Dir: b.Dir, Content: b.Content, Options: o, ForceSync: repo.ForceSyncGeneration}
	if o.ServiceAccount != "" {
		spec.User = fmt.Sprintf("system:serviceaccount:%s:%s", cmp.Or(cluster.Spec.AgentNamespace, DefaultAgentNamespace), o.ServiceAccount)
	}
	return spec, paused
}

// store keeps a part of a digest for the output, and returns its hash.
func store[T any](out *Output, part T) string {
	data, err := json.Marshal(part)
	if err != nil {
		panic(fmt.Sprintf("a spec is plain data: %v", err))
	}
	hash := model.Hash(json.RawMessage(data))
	out.Specs[hash] = data
	return hash
}
