package notify

import (
	"strings"

	"github.com/pushboat/pushboat/internal/status"
)

const dataCenterRoot = "/rest/api/latest"

var bitbucketDataCenterStates = map[status.Outcome]string{
	status.Pending: "INPROGRESS", status.Succeeded: "SUCCESSFUL", status.Failed: "FAILED", status.Skipped: "CANCELLED",
}

var bitbucketDataCenter = provider{
	root: dataCenterRoot, limits: ownServer,
	locate: func(path []string) (site, name []string) {
		site, name = ownerAndName(path)
		if len(site) > 0 && site[len(site)-1] == "scm" {
			site = site[:len(site)-1]
		}
		return site, name
	},
	request: func(t target, s commitStatus) request {
		commit := "/" + escapePath("projects", t.name[0], "repos", t.name[1], "commits", s.commit)
		site, _, _ := strings.Cut(t.api, "/rest/api/")
		header := t.bearer("Bearer")
		header.Set("X-Atlassian-Token", "no-check")
		r := request{url: t.api + commit + "/builds", header: header, body: buildBody(s, bitbucketDataCenterStates[s.outcome], site+commit)}
		if s.outcome == status.Skipped {
			r.olderBody = buildBody(s, "FAILED", site+commit) // CANCELLED came with version 8.0.
		}
		return r
	},
}
