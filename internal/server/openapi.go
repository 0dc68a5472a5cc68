package server

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/openapi"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/status"
	"github.com/pushboat/pushboat/internal/webhook"
)

var openAPIDocument = sync.OnceValues(func() ([]byte, error) {
	return openapi.API{
		Title: "Pushboat", Version: "v1",
		Description: "The receiver's API. Replies may gain fields, and docs/api.md says what each means. On loopback with no token configured, none is needed.",
		Server:      openapi.Server{URL: "http://127.0.0.1:8081", Description: "The receiver's --api-listen"},
		Routes:      slices.Concat(withCommonErrors(slices.Concat(describeReads(), describeWrites())), describeOpenRoutes()),
		Parameters: map[string]openapi.Parameter{
			"namespace": {Description: "The namespace of GitRepos and Clusters"},
			"name":      {Description: "The name of the GitRepo or Cluster"},
			"hash":      {Description: "A commit's hash, or at least its first four digits"},
			"id":        {Description: "The id that starting the preview gave"},
			"limit":     {Description: "The most items on a page", Default: defaultLimit, Maximum: maxLimit},
			"next":      {Description: "The value of next on the page before"},
			"state":     {Description: "Only these states, separated by commas"},
			"bundle":    {Description: "Only these bundles, separated by commas"},
			"cluster":   {Description: "Only these Clusters, separated by commas"},
			"repo":      {Description: "Only the deliveries that concerned this GitRepo, as namespace/name"},
		},
		Choices: map[reflect.Type][]string{
			reflect.TypeFor[model.State]():    words(model.States()...),
			reflect.TypeFor[status.Outcome](): words(status.Outcomes()...),
			reflect.TypeFor[status.Reason]():  words(status.Reasons()...),
			reflect.TypeFor[queue.Lane]():     words(queue.Lanes()...),
			reflect.TypeFor[model.Action]():   words(model.Deploy, model.Keep, model.Remove, model.Orphan),
			reflect.TypeFor[model.Phase]():    words(model.Queued, model.AwaitingApproval, model.Updating, model.Soaking, model.Halted, model.RolledBack, model.Done),
			reflect.TypeFor[diff.Outcome]():   words(diff.Pending, diff.Unchanged, diff.Changed, diff.Failed, diff.Unreachable),
		},
		Names: map[reflect.Type]string{
			reflect.TypeFor[problem](): "Problem", reflect.TypeFor[queue.Lane](): "LaneName", reflect.TypeFor[queue.Count](): "JobCount",
			reflect.TypeFor[bundle.Scope](): "Paths", reflect.TypeFor[bundle.Entry](): "BundlePath", reflect.TypeFor[webhook.Reply](): "WebhookReply",
			reflect.TypeFor[diff.Result](): "Diff", reflect.TypeFor[diff.Outcome](): "DiffOutcome", reflect.TypeFor[diff.Cluster](): "DiffCluster",
			reflect.TypeFor[diff.Group](): "DiffGroup", reflect.TypeFor[diff.Object](): "DiffObject",
		},
	}.Document()
})

func getOpenAPI(c echo.Context) error {
	document, err := openAPIDocument()
	if err != nil {
		return echo.NewHTTPError(http.StatusInternalServerError, err.Error())
	}
	return c.JSONBlob(http.StatusOK, document)
}

func words[T ~string](values ...T) []string {
	var all []string
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

type replies = map[int]openapi.Reply

func carrying[T any](description string) openapi.Reply {
	return openapi.Reply{Description: description, Type: reflect.TypeFor[T]()}
}

func refusal(description string) openapi.Reply { return carrying[problem](description) }

func withCommonErrors(routes []openapi.Route) []openapi.Route {
	for i, route := range routes {
		all := replies{401: refusal("No valid token"), 403: refusal("Not allowed"), 503: refusal("Redis or the configuration is not available")}
		if len(route.Query) > 0 || strings.HasPrefix(route.Pattern, "POST ") || strings.Contains(route.Pattern, "{hash}") {
			all[400] = refusal("Bad input")
		}
		if strings.Contains(route.Pattern, "{name}") {
			all[404] = refusal("Not found")
		}
		maps.Copy(all, route.Replies)
		routes[i].Replies = all
	}
	return routes
}

const repoPattern = "/api/v1/repos/{namespace}/{name}"

func describeGet[T any](path, id, tag, summary string, query ...string) openapi.Route {
	return openapi.Route{Pattern: "GET " + path, ID: id, Tag: tag, Summary: summary, Query: query, Replies: replies{200: carrying[T]("OK")}}
}

func describeReads() []openapi.Route {
	commit := describeGet[status.Commit](repoPattern+"/commits/{hash}", "getRepoCommit", "commits", "Say where a commit is in one GitRepo, and why")
	anywhere := describeGet[status.Whereabouts]("/api/v1/commits/{hash}", "getCommit", "commits", "Say where a commit is in every GitRepo that it concerns", "limit", "next")
	commit.Replies[409] = refusal("Several commits start with these digits")
	anywhere.Replies[409] = commit.Replies[409]
	return []openapi.Route{
		commit, anywhere,
		describeGet[status.Page[status.Repo]]("/api/v1/repos", "listRepos", "repos", "List GitRepos", "limit", "next"),
		describeGet[status.Repo](repoPattern, "getRepo", "repos", "Get a GitRepo's status"),
		describeGet[status.Page[status.Deployment]](repoPattern+"/deployments", "listDeployments", "repos", "List a GitRepo's deployments", "state", "bundle", "cluster", "limit", "next"),
		describeGet[status.History](repoPattern+"/history", "listHistory", "repos", "List a GitRepo's commits, newest first, and what people have asked for", "limit", "next"),
		describeGet[status.Page[status.Removal]](repoPattern+"/removals", "listRemovals", "removals", "List a GitRepo's deployments that are no longer wanted and stay", "limit", "next"),
		describeGet[status.Page[status.Removal]]("/api/v1/orphans", "listOrphans", "removals", "List the deployments whose GitRepo or Cluster has vanished", "limit", "next"),
		describeGet[status.Page[status.Cluster]]("/api/v1/clusters", "listClusters", "clusters", "List Clusters", "namespace", "limit", "next"),
		describeGet[status.Page[webhook.Delivery]]("/api/v1/deliveries", "listDeliveries", "webhooks", "List recent webhooks, newest first", "repo", "namespace", "limit", "next"),
		describeGet[status.Queue]("/api/v1/queue", "getQueue", "queue", "Describe the queue and the workers", "namespace"),
		describeGet[bundle.Scope](repoPattern+"/paths", "getPaths", "previews", "Say where a GitRepo looks for bundles"),
		describeGet[diff.Result](repoPattern+"/diffs/{id}", "getDiff", "previews", "Get a preview, which is Pending until a worker has made it"),
		describeGet[map[string]any]("/api/v1/openapi.json", "getOpenAPI", "service", "Get this document"),
	}
}

func describeWrites() []openapi.Route {
	control := replies{
		200: carrying[ControlResponse]("Done, or already so"), 409: carrying[ControlResponse]("Refused, or the configuration folder needs the edit given"),
		502: carrying[ControlResponse]("The worker failed"), 504: refusal("No worker answered"),
	}
	routes := []openapi.Route{{
		Pattern: "POST " + repoPattern + "/rollback", ID: "rollBackRepo", Tag: "controls", Summary: "Pin a GitRepo to a commit, by default the last that was ready everywhere",
		Body: reflect.TypeFor[RollbackRequest](), Replies: control,
	}, {
		Pattern: "POST " + repoPattern + "/approve", ID: "approve", Tag: "controls", Summary: "Let the stages that wait, or a mass removal, go ahead",
		Body: reflect.TypeFor[status.ApprovalRequest](), Replies: replies{202: carrying[status.Approval]("Approved"), 409: refusal("Nothing that the request covers awaits approval")},
	}, {
		Pattern: "POST " + repoPattern + "/removals", ID: "remove", Tag: "removals", Summary: "Uninstall deployments, each given by the bundle, cluster and generation that were listed",
		Body: reflect.TypeFor[status.RemovalRequest](), BodyRequired: true,
		Replies: replies{202: carrying[status.Page[status.Removal]]("Queued"), 409: refusal("One has changed since it was listed, so none is removed")},
	}, {
		Pattern: "POST " + repoPattern + "/diffs", ID: "startDiff", Tag: "previews", Summary: "Start a preview of a ref or of a checkout",
		Body:    reflect.TypeFor[diff.Request](),
		Replies: replies{202: carrying[diff.Result]("Queued"), 413: refusal("The checkout is too large"), 429: refusal("Too many previews")},
	}, {
		Pattern: "POST /api/v1/queue/retry", ID: "retryJob", Tag: "queue", Summary: "Run a failing job now",
		Body: reflect.TypeFor[status.RetryRequest](), BodyRequired: true,
		Replies: replies{202: carrying[status.RetryingJob]("Queued"), 404: refusal("No such job is failing")},
	}}
	for action, summary := range map[string]string{"sync": "Look at and retry a KIND now", "pause": "Hold back the installs, upgrades and removals of a KIND", "resume": "Let the changes of a KIND go"} {
		for kind, path := range map[string]string{"GitRepo": repoPattern, "Cluster": "/api/v1/clusters/{namespace}/{name}"} {
			routes = append(routes, openapi.Route{
				Pattern: "POST " + path + "/" + action, ID: action + strings.TrimPrefix(kind, "Git"), Tag: "controls",
				Summary: strings.Replace(summary, "KIND", kind, 1), Replies: control,
			})
		}
	}
	return routes
}

func describeOpenRoutes() []openapi.Route {
	routes := []openapi.Route{
		{Pattern: "GET /healthz", ID: "getHealth", Tag: "service", Summary: "Say that the process is alive", Open: true, Replies: replies{200: {Description: "Alive"}}},
		{Pattern: "GET /metrics", ID: "getMetrics", Tag: "service", Summary: "Get metrics in Prometheus's format", Open: true, Replies: replies{200: {Description: "OK"}}},
		{
			Pattern: "GET /readyz", ID: "getReadiness", Tag: "service", Summary: "Say whether the process can work", Open: true,
			Replies: replies{200: {Description: "Ready"}, 503: refusal("Not ready")},
		},
	}
	hook := carrying[webhook.Reply]
	for path, id := range map[string]string{"/webhook": "deliver", "/": "deliverAtRoot"} {
		routes = append(routes, openapi.Route{
			Pattern: "POST " + path, ID: id, Tag: "webhooks", Summary: "Take a git provider's webhook, signed with a GitRepo's secret", Open: true,
			Server: &openapi.Server{URL: "http://127.0.0.1:8080", Description: "The receiver's --listen"},
			Body:   reflect.TypeFor[map[string]any](), BodyRequired: true,
			Replies: replies{
				200: hook("A duplicate, a ping, another event, or no match"), 202: hook("Queued"), 400: hook("Unknown provider or unreadable body"),
				401: hook("No secret verifies it"), 413: hook("Over 25 MB"), 503: hook("It cannot be stored"),
			},
		})
	}
	return routes
}
