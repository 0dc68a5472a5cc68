package dashboard

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

const (
	// A page waits this long for its objects, and then says that they are being read. An update
	// waits only briefly, since it keeps the other live pages from being built meanwhile.
	loadPatience   = 2 * time.Second
	updatePatience = 100 * time.Millisecond
	objectRows     = 100
)

const deploymentPattern = "/repos/{namespace}/{name}/deployments/{cluster}/{bundle}"

func deploymentPath(namespace, name, cluster, bundle string) string {
	return repoPath(namespace, name) + "/deployments/" + url.PathEscape(cluster) + "/" + url.PathEscape(bundle)
}

type deploymentPage struct {
	status.DeploymentDetail
	Repo model.Name
	// RepoPath is empty if the GitRepo has vanished, and ClusterPath if the Cluster has.
	RepoPath, ClusterPath string
	// Troubled are the objects that have more to show than a row. Rows are one page of all the objects.
	Troubled []model.Object
	Rows     []model.Object
	Pager    pager
	Repair   repairOffer
}

// deploymentName returns the deployment that the path names.
func (v *visit) deploymentName() model.Deployment {
	value := v.request.PathValue
	return model.Deployment{
		Repo: model.Name{Namespace: value("namespace"), Name: value("name")},
		Slot: model.Slot{Cluster: value("cluster"), Bundle: value("bundle")},
	}
}

func (d *dashboard) deployment(v *visit) (page, error) {
	id := v.deploymentName()
	if err := v.MustRead(v.ctx, id.Repo.Namespace); err != nil {
		return page{}, err
	}
	patience := loadPatience
	if isStream(v.request) {
		patience = updatePatience
	}
	detail, err := d.Describe(v.ctx, id, patience)
	if err != nil {
		return page{}, err
	}
	p := deploymentPage{DeploymentDetail: detail, Repo: id.Repo}
	if v.config.Repo(id.Repo) != nil {
		p.RepoPath = repoPath(id.Repo.Namespace, id.Repo.Name)
	}
	if v.configured(id.ClusterName()) {
		p.ClusterPath = clusterPath(id.Repo.Namespace, id.Cluster)
	}
	p.Troubled = slices.DeleteFunc(slices.Clone(detail.Objects), func(o model.Object) bool { return !o.HasDetails() })
	p.Rows, p.Pager = paged(v, "page", "Objects", detail.Objects, objectRows)
	if p.Repair, err = d.offerRepair(v, id, detail); err != nil {
		return page{}, err
	}
	return page{Title: id.Bundle + " on " + id.Cluster + ": " + string(p.State), Section: "/", template: "deployment", Data: p}, nil
}

// Reading reports whether the objects have been asked for, and have yet to come.
func (p deploymentPage) Reading() bool { return p.Objects == nil && p.ObjectsError == "" }

// diffLine is a line of a difference, with the class that colours it.
type diffLine struct{ Class, Text string }

// DiffLines splits an object's difference.
func (deploymentPage) DiffLines(diff string) (lines []diffLine) {
	classes := map[byte]string{'-': "live", '+': "git", '@': "place"}
	for line := range strings.Lines(diff) {
		lines = append(lines, diffLine{classes[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}
