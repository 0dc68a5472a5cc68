// Package prepare turns a bundle into the objects that one cluster is to hold.
// Deploys, previews, `pushboat render` and `pushboat lint` all go through it, so
// they cannot disagree. It only reads, and it has three steps:
//
//  1. Admit checks the policy, and says where and as whom the bundle is deployed.
//  2. Gather decrypts, collects what the cluster contributes, and gives the applied digest.
//  3. Bundle.Render makes the objects.
//
// The steps are apart because a deploy writes a bundle's copies between the
// first two, and chooses the Helm revision to render between the last two.
package prepare

import (
	"cmp"
	"context"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/render"
)

// Request asks for one bundle on one cluster.
type Request struct {
	Repo model.Name
	// Name is the bundle's.
	Name  string
	Parts Parts
	// Config holds the decryption keys, and what downstreamResources copies. If it is nil, nothing is copied.
	Config   *config.Snapshot
	Cluster  Cluster
	Renderer Renderer
	// Decrypter, if set, takes the place of the keys in Config.
	Decrypter Decrypter
	// EnableDNS lets charts look up host names.
	EnableDNS bool
	// Secrets receives each secret value as it is met, since an error may quote one.
	Secrets *Secrets
}

// namespace is the bundle's own: that of its Helm release, and of objects that name none.
func (r Request) namespace() string {
	options := r.Parts.Definition.Options
	return cmp.Or(options.Namespace, options.DefaultNamespace, r.Cluster.DefaultNamespace())
}

// Target is where a bundle is deployed, and as whom.
type Target struct {
	Request   Request
	Namespace string
	// User is impersonated for all that the bundle does. It is empty for the kubeconfig's own user.
	User string
	// Copies are the Secrets and ConfigMaps that downstreamResources names.
	Copies []manifest.Object
}

// Admit refuses a bundle that the policy of its GitRepo's namespace does not allow.
func Admit(ctx context.Context, r Request) (Target, error) {
	if err := r.checkPolicy(ctx); err != nil {
		return Target{}, err
	}
	definition := r.Parts.Definition
	user, err := r.Cluster.User(ctx, cmp.Or(definition.AgentNamespace, kube.DefaultAgentNamespace), definition.Options.ServiceAccount)
	if err != nil {
		return Target{}, err
	}
	target := Target{Request: r, Namespace: r.namespace(), User: user}
	if r.Config != nil {
		target.Copies, err = Copies(r.Config, r.Repo.Namespace, copyRefs(definition.Options, target.Namespace))
	}
	return target, err
}

// Bundle is ready to be rendered.
type Bundle struct {
	render.Input
	Target Target
	// AppliedDigest is the plan's digest, together with the namespace and ClusterInputs.
	// While it stays the same, there is nothing new to apply.
	AppliedDigest string
	// ClusterInputs is a hash of what the cluster contributes: the versions of
	// ValuesSources and, if ReadsAPIs is set, the APIs that it serves.
	ClusterInputs string
	ValuesSources []model.Ref
	ReadsAPIs     bool

	// fileSecrets are what was decrypted of Files and Chart.
	fileSecrets []string
}

// Gather decrypts the files, and asks the cluster for its APIs and for helm.valuesFrom. The context must act as target.User.
func Gather(ctx context.Context, target Target) (Bundle, error) {
	r, parts := target.Request, target.Request.Parts
	b := Bundle{Target: target, Input: render.Input{
		Name: r.Name, Dir: parts.Definition.Dir, Options: parts.Definition.Options, Namespace: target.Namespace,
		Files: parts.Files, Chart: parts.Chart, Cluster: parts.Context, EnableDNS: r.EnableDNS,
	}}

	if err := b.claimMemory(ctx); err != nil {
		return Bundle{}, err
	}
	b, err := b.decrypt()
	if err != nil {
		return Bundle{}, err
	}

	versions := map[model.Ref]string{}
	for _, from := range ValuesFrom(b.Options, b.Namespace) {
		values, version, err := r.readValues(ctx, from)
		if err != nil {
			return Bundle{}, err
		}
		b.ValuesFrom = append(b.ValuesFrom, values)
		b.ValuesSources = append(b.ValuesSources, from.Ref)
		versions[from.Ref] = version
	}

	use := apiUseOf(b.Input)
	served, err := use.ask(ctx, r.Cluster)
	if err != nil {
		return Bundle{}, err
	}
	b.Capabilities = templating.Capabilities(served)
	b.ReadsAPIs = use == readsAPIs

	b.ClusterInputs = HashClusterInputs(b.ReadsAPIs, served, b.ValuesSources, versions)
	b.AppliedDigest = b.appliedDigest()
	return b, nil
}

// chartCopies is how often a job holds a chart's files: in the Helm revisions that it reads, and in the one that it writes.
const chartCopies = 3

// claimMemory adds to the job's claim what its files will take beyond their own size.
func (b Bundle) claimMemory(ctx context.Context) error {
	chart, _ := b.ChartFiles()
	return memory.ClaimOf(ctx).Need(ctx, "chart of "+b.Name, chartCopies*chart.Size()+render.DecryptCost(b.Input))
}

func (b Bundle) appliedDigest() string {
	return model.Hash(b.Target.Request.Parts.Digest, b.Namespace, b.ClusterInputs)
}

// WithIgnored returns the bundle as it would be if its charts had no .helmignore, and whether that differs.
// Its digests are those that a version of Pushboat which did not read that file gave it.
func (b Bundle) WithIgnored() (whole Bundle, differs bool) {
	whole = b
	whole.Files, whole.Chart = b.Files.WithIgnored(), b.Chart.WithIgnored()
	if len(whole.Files) == len(b.Files) && len(whole.Chart) == len(b.Chart) {
		return b, false
	}
	parts := &whole.Target.Request.Parts
	if len(whole.Files) != len(b.Files) { // Otherwise they may lack the contents that are never deployed.
		parts.Definition.Content = whole.Files.Hash()
	}
	if parts.Definition.Chart != "" {
		parts.Definition.Chart = whole.Chart.Hash()
	}
	parts.Digest = parts.Definition.Digest(parts.contextHash)
	whole.AppliedDigest = whole.appliedDigest()
	return whole, true
}

// HasSecretValues reports whether some of the bundle's Helm values are not in git, or are encrypted there.
func (b Bundle) HasSecretValues() bool { return len(b.ValuesSources)+len(b.Decrypted) > 0 }

// ChartFiles returns the files of the bundle's chart, if it is a Helm bundle.
func (b Bundle) ChartFiles() (files bundle.Files, isChart bool) { return render.Chart(b.Input) }
