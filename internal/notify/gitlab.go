package notify

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/status"
)

// Every final state can follow running, which is not so of pending and skipped.
var gitlabStates = map[status.Outcome]string{
	status.Pending: "running", status.Succeeded: "success", status.Failed: "failed", status.Skipped: "canceled",
}

var gitlab = provider{
	root: "/api/v4", limits: []state.Window{per(time.Minute, 2000)}, fixedText: true,
	// Groups nest, so the whole path is the name.
	locate: func(path []string) (site, name []string) {
		if len(path) < 2 {
			return nil, nil
		}
		return nil, path
	},
	request: func(t target, s commitStatus) request {
		var ref string // a commit that was asked for by its hash has none
		if parts := strings.SplitN(s.ref, "/", 3); len(parts) == 3 && (parts[1] == "heads" || parts[1] == "tags") {
			ref = parts[2]
		}
		r := request{
			url:    t.api + "/projects/" + url.PathEscape(strings.Join(t.name, "/")) + "/statuses/" + s.commit,
			header: http.Header{"Private-Token": {t.token}},
			body: encode(statusBody{
				State: gitlabStates[s.outcome], Context: shortName(s.context, 255), Description: clip(s.text, 255),
				TargetURL: whole(s.link, 255), Ref: whole(ref, 255),
			}),
		}
		if s.outcome == status.Pending {
			r.repeated = "Cannot transition status"
		}
		return r
	},
}
