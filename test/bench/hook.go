package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	hookSecret      = "bench-hook-s3cret"
	signatureHeader = "X-Hub-Signature-256"
)

func signature(body []byte) string {
	mac := hmac.New(sha256.New, []byte(hookSecret))
	mac.Write(body)
	return "sha256=" + hex.EncodeToString(mac.Sum(nil))
}

// links are the fields that make up most of GitHub's push event.
var links = func() string {
	var fields strings.Builder
	for name := range strings.FieldsSeq(`archive assignees blobs branches collaborators comments commits compare contents
		contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys
		labels languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams trees`) {
		fmt.Fprintf(&fields, `,"%[1]s_url":"https://api.git.example.com/repos/platform-team/cluster-configuration/%[1]s"`, name)
	}
	return fields.String()
}()

// pushEvent imitates GitHub's signed push event for one commit.
func pushEvent(url, commit string) (http.Header, string) {
	const person = `{"name":"Pushboat tests","email":"tests@example.com"}`
	details := fmt.Sprintf(`{"id":%q,"distinct":true,"message":"Update","timestamp":"2026-01-01T00:00:00Z","author":%s,"committer":%[2]s,`+
		`"added":[],"removed":[],"modified":["apps/app/configmap.yaml"]}`, commit, person)
	body := fmt.Sprintf(`{"ref":"refs/heads/main","after":%q,"repository":{"clone_url":%q,"default_branch":"main"%s},"pusher":%s,"commits":[%s],"head_commit":%[5]s}`,
		commit, url, links, person, details)
	return http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"push"}, signatureHeader: {signature([]byte(body))}}, body
}

const (
	// bareCommand makes this program the floor of the case receiver.
	bareCommand = "bare-handler"
	bareCounter = "deliveries"
)

// serveBare checks each delivery's HMAC, and makes one write to Redis.
func serveBare(address, redisAddress string) error {
	keys := redis.NewClient(&redis.Options{Addr: redisAddress})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /webhook", func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, min(max(r.ContentLength, 0), 1<<20))
		_, err := io.ReadFull(r.Body, body)
		switch {
		case err != nil || !hmac.Equal([]byte(signature(body)), []byte(r.Header.Get(signatureHeader))):
			w.WriteHeader(http.StatusUnauthorized)
		case keys.Incr(r.Context(), bareCounter).Err() != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})
	return (&http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe()
}
