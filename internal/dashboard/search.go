package dashboard

import (
	"net/url"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// search leads to a commit's answer, to the one cluster of that name, or else to the GitRepos and clusters that match.
func (d *dashboard) search(v *visit) (page, error) {
	text := v.Param("q")
	repos, err := v.Readable(v.ctx, v.config.RepoNames())
	if err != nil {
		return page{}, err
	}
	clusters, err := v.Readable(v.ctx, v.config.ClusterNames())
	if err != nil {
		return page{}, err
	}
	if found := named(clusters, text); len(found) == 1 && len(named(repos, text)) == 0 {
		return page{redirect: clusterPath(found[0].Namespace, found[0].Name)}, nil
	}
	// A name such as "cafe" or "store-0417" reads as a hash too.
	hash, err := status.ParseHash(text)
	if err == nil && !slices.ContainsFunc(slices.Concat(repos, clusters), func(n model.Name) bool { return strings.Contains(n.String(), hash) }) {
		return d.searchCommit(v, hash)
	}
	if len(repos) == 0 && len(clusters) > 0 {
		return page{redirect: "/clusters?q=" + url.QueryEscape(text)}, nil
	}
	return page{redirect: "/?q=" + url.QueryEscape(text)}, nil
}

// named keeps the names that text gives in full, with or without their namespace.
func named(names []model.Name, text string) []model.Name {
	return slices.DeleteFunc(slices.Clone(names), func(n model.Name) bool {
		return !strings.EqualFold(n.Name, text) && !strings.EqualFold(n.String(), text)
	})
}

func (d *dashboard) searchCommit(v *visit, hash string) (page, error) {
	found, err := d.locate(v, hash)
	if len(found) == 1 {
		return page{redirect: found[0].Path + "/commits/" + found[0].Hash}, err
	}
	return page{redirect: "/commits/" + hash}, err
}
