package notify

import "github.com/pushboat/pushboat/internal/status"

// Gitea's own "skipped" is new, and counts as a success.
var giteaStates = map[status.Outcome]string{
	status.Pending: "pending", status.Succeeded: "success", status.Failed: "failure", status.Skipped: "warning",
}

var gitea = provider{
	root: "/api/v1", locate: ownerAndName, limits: ownServer,
	request: func(t target, s commitStatus) request {
		return request{
			url: t.api + "/repos/" + escapePath(t.name...) + "/statuses/" + s.commit, header: t.bearer("token"),
			body: encode(statusBody{State: giteaStates[s.outcome], Context: s.context, Description: clip(s.text, maxText), TargetURL: s.link}),
		}
	},
}
