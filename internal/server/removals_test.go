package server

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/status"
)

func TestARemovalEndsAtItsFirstBadItem(t *testing.T) {
	t.Parallel()
	a := openAPI(t, "shop")
	holdRemovals(t, a, 1)
	const item = `{"bundle": "b0", "cluster": "local", "generation": 1}`
	for items, want := range map[string]int{
		`[` + item + `, ` + item + `]`: http.StatusBadRequest,
		// The second item would be a 400, if it were decoded.
		`[{}, "no item"]`: http.StatusConflict,
		`[` + item + `, {"bundle": "` + strings.Repeat("b", 1<<16) + `"}]`: http.StatusConflict,
		`[]`: http.StatusBadRequest, `null`: http.StatusBadRequest, item: http.StatusBadRequest,
	} {
		if reply := ask(t, a.Handler(), "POST "+shopPath+"/removals", `{"items": `+items+`}`, want); len(reply) > 1<<10 {
			t.Errorf("a refusal has %d bytes", len(reply))
		}
	}
	wantNothingApproved(t, a)
}

func TestTheReplyToARemovalCountsTheObjectsThatItLeavesOut(t *testing.T) {
	t.Parallel()
	const bundles = 60
	a := openAPI(t, "shop")
	holdRemovals(t, a, bundles)
	routes := a.Handler()
	listed := ask(t, routes, "GET "+shopPath+"/removals", "", http.StatusOK)
	for path, body := range map[string]string{"/removals": string(listed), "/approve": ""} {
		var reply status.Page[status.Removal]
		succeed(t, json.Unmarshal(ask(t, routes, "POST "+shopPath+path, body, http.StatusAccepted), &reply))
		named, counted := 0, 0
		for _, r := range reply.Items {
			named, counted = named+len(r.Objects), counted+r.MoreObjects
		}
		if len(reply.Items) != bundles || named != maxObjectsListed || named+counted != bundles*200 {
			t.Errorf("%s lists %d deployments, names %d objects and counts %d", path, len(reply.Items), named, counted)
		}
	}
}
