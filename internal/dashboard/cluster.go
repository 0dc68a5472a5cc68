package dashboard

import (
	"net/http"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

type clusterPage struct {
	list[hostedRow]
	Cluster  status.Cluster
	Path     string
	Operator bool
	Tags     []string
	// Wanted counts the deployments that it is to have, and Repos their GitRepos, whatever the filters.
	Wanted tally
	Repos  int
}

// StateLabel words the state of the Cluster itself. Above its deployments, "Ready" would seem to speak for them.
func (p clusterPage) StateLabel() string {
	if p.Cluster.State == model.Ready {
		return "Online"
	}
	return string(p.Cluster.State)
}

// hostedRow is a deployment on its cluster's page.
type hostedRow struct {
	status.ClusterDeployment
	// Vanished means that its GitRepo is no longer configured, and so has no pages.
	Vanished bool
	// Explained means that the cluster's own error, at the top of the page, is all there is to say.
	Explained bool
}

func (d *dashboard) cluster(v *visit) (page, error) {
	name := model.Name{Namespace: v.request.PathValue("namespace"), Name: v.request.PathValue("name")}
	p := clusterPage{Path: clusterPath(name.Namespace, name.Name), Wanted: tally{}}
	var err error
	// This also checks that the visitor may read the namespace.
	if p.Cluster, err = call[status.Cluster](d, v, http.MethodGet, p.Path, nil); err != nil {
		return page{}, err
	}
	if p.Operator, err = v.MayControl(v.ctx, model.Subject{Kind: model.ClusterKind, Name: name}); err != nil {
		return page{}, err
	}
	deployments, err := status.OnCluster(v.ctx, d.Store, v.config, name)
	if err != nil {
		return page{}, err
	}
	matches, repos := v.matcher(), sets.New[string]()
	for _, item := range deployments {
		if item.Action == model.Deploy {
			p.Wanted[item.State]++
			repos.Insert(item.Repo)
		}
		if matches(item.Repo, item.Bundle, item.Detail) {
			p.Items = append(p.Items, hostedRow{
				ClusterDeployment: item, Vanished: v.config.Repo(model.Name{Namespace: item.Namespace, Name: item.Repo}) == nil,
				Explained: item.State == model.Unreachable && p.Cluster.State == model.Unreachable,
			})
		}
	}
	p.Tags, p.Repos = labelsOf(p.Cluster), len(repos)
	p.list = listOf(v, "Deployments", "Filter by name or error", p.Items, func(r hostedRow) model.State { return r.State })
	return page{Title: name.Name + ": " + p.StateLabel(), Section: "/clusters", template: "cluster", Data: p}, nil
}
