package server

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

// deliverer returns what sends GitHub's webhooks for a repository of git.example. The right secret is "right".
func (f storedFleet) deliverer() func(times int, repository, secret string) (reply string) {
	hooks := (&Webhooks{Base: f.Base, Config: f.Config, Queue: f.Queue, Global: webhook.Secret{"token": []byte("right")}, Count: func(webhook.Delivery) {}}).Handler()
	return func(times int, repository, secret string) (text string) {
		body := fmt.Sprintf(`{"ref": "refs/heads/main", "after": %q, "repository": {"clone_url": "https://git.example/%s.git"}}`, hashOf("abcd"), repository)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		for range times {
			request, reply := httptest.NewRequestWithContext(f.t.Context(), http.MethodPost, "/webhook", strings.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("X-GitHub-Event", "push")
			request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
			hooks.ServeHTTP(reply, request)
			text = reply.Body.String()
		}
		return text
	}
}

func (f storedFleet) results(query string) (results string) {
	f.t.Helper()
	for _, d := range fetchJSON[status.Page[webhook.Delivery]](f, "/deliveries?"+query, http.StatusOK).Items {
		results += d.Result[:1]
	}
	return results
}

func TestRefusedWebhooksArePointedOutAndAlterNothing(t *testing.T) {
	t.Parallel()
	f := newStoredFleet(t)
	deliver := f.deliverer()
	shop := func() status.Repo { return fetchJSON[status.Repo](f, "/repos/team/shop", http.StatusOK) }
	deliver(1, "team/shop", "right")
	before := shop()

	if known, unknown := deliver(3, "team/shop", "wrong"), deliver(501, "nobody/else", "wrong"); known != unknown {
		t.Errorf("the sender can tell a GitRepo's URL, by %s from %s", known, unknown)
	}
	after := shop()
	if r := after.RefusedWebhooks; r == nil || r.Count != 3 {
		t.Fatalf("got %+v", r)
	}
	after.RefusedWebhooks = nil
	if !reflect.DeepEqual(before, after) {
		t.Errorf("%+v became %+v", before, after)
	}
	for query, want := range map[string]string{"repo=team/shop": "rrrq", "namespace=team": "rrrq", "repo=team/shop-2": "", "result=queued": "q"} {
		if got := f.results(query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	fetchJSON[problem](f, "/deliveries?result=lost", http.StatusBadRequest)

	deliver(30, "team/shop", "wrong")
	if mixed, alone := f.results("repo=team/shop&limit=20"), f.results("repo=team/shop&result=refused"); mixed != "rrrrrrrrrrq" || len(alone) != 33 {
		t.Errorf("after a flood the lists are %q and %q", mixed, alone)
	}
	deliver(1, "team/shop", "right")
	if r := shop().RefusedWebhooks; r != nil {
		t.Errorf("with the secret mended, there is still %+v", r)
	}
}

func TestATenantLearnsNothingOfRefusedWebhooks(t *testing.T) {
	t.Parallel()
	f := newStoredFleet(t)
	sees := func() string {
		c := requestOf(func(_ context.Context, _ verb, namespace string) (bool, error) { return namespace == "team", nil })
		c.SetParamNames("namespace", "name", "hash")
		c.SetParamValues("team", "shop", "abcd")
		c.QueryParams().Set("repo", "team/shop")
		var all []any
		add := func(value any, err error) { succeed(t, err); all = append(all, value) }
		add(f.getRepo(c))
		add(f.listRepos(c))
		add(f.listDeliveries(c))
		add(f.getRepoCommit(c))
		add(f.getCommit(c))
		text, err := json.Marshal(all)
		succeed(t, err)
		return string(text)
	}
	before := sees()
	f.deliverer()(3, "team/shop", "wrong")
	if after := sees(); after != before {
		t.Errorf("%s became %s", before, after)
	}
}
