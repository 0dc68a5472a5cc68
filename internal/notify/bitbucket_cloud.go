package notify

import (
	"cmp"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

var bitbucketCloudStates = map[status.Outcome]string{
	status.Pending: "INPROGRESS", status.Succeeded: "SUCCESSFUL", status.Failed: "FAILED", status.Skipped: "STOPPED",
}

var bitbucketCloud = provider{
	locate: ownerAndName, limits: []state.Window{per(time.Hour, 1000)},
	request: func(t target, s commitStatus) request {
		name := escapePath(t.name...)
		return request{
			url: t.api + "/repositories/" + name + "/commit/" + s.commit + "/statuses/build", header: t.bearer("Bearer"),
			body: buildBody(s, bitbucketCloudStates[s.outcome], "https://bitbucket.org/"+name+"/commits/"+s.commit),
		}
	},
}

// buildBody is the body that both Bitbuckets take. They demand a link, so
// failing the dashboard's they get their own page for the commit.
func buildBody(s commitStatus, state, commitPage string) []byte {
	return encode(struct {
		State       string `json:"state"`
		Key         string `json:"key"`
		Name        string `json:"name"`
		Description string `json:"description"`
		URL         string `json:"url"`
	}{state, model.Hash(s.context), shortName(s.context, 255), clip(s.text, 255), cmp.Or(whole(s.link, 450), commitPage)})
}
