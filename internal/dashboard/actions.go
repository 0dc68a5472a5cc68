package dashboard

import (
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/server"
	"github.com/pushboat/pushboat/internal/status"
)

// actions holds the words of each action on a GitRepo: its button, what it does, and that it is done.
var actions = map[string]struct{ verb, text, done string }{
	"sync":     {"Sync", "Pushboat looks at git now, checks the clusters, and retries whatever has failed.", "The sync is queued."},
	"pause":    {"Pause", "Installs, upgrades, drift repair and removals wait until it is resumed.", "Paused."},
	"resume":   {"Resume", "This ends any pause and any pin. The newest commit is then deployed.", "Resumed."},
	"rollback": {"Roll back", "The GitRepo is pinned to an earlier commit, which is deployed. Newer commits wait until it is resumed.", "The rollback has begun."},
	"approve":  {"Approve", "", "The stage is approved."},
	"remove":   {"Remove", "", "The removal is approved."},
}

// question is a page that asks before an action. Its form ties the action to what it shows.
type question struct {
	Title, Text, Quote, Button, Back string
	Dangerous                        bool
	Fields                           map[string]string
	// Choices are the commits of a rollback, and Chosen the one at first selected.
	Choices []turn
	Chosen  string
	// Clusters are those of a stage.
	Clusters names
	// Removals are the first of those to approve, and MoreRemovals counts the rest.
	Removals     []status.Removal
	MoreRemovals int
}

func confirmPage(section string, q question) page {
	return page{Title: q.Title, Section: section, template: "confirm", Data: q}
}

// action returns the action that the path names, and its GitRepo, if the visitor may take it.
func (v *visit) action() (string, *config.Repo, error) {
	name := v.request.PathValue("action")
	if _, ok := actions[name]; !ok {
		return "", nil, refuse(http.StatusNotFound, "there is no such action")
	}
	repo, err := v.gitRepo()
	if err != nil {
		return "", nil, err
	}
	return name, repo, v.MustAct(v.ctx, repo.Namespace)
}

func (d *dashboard) confirm(v *visit) (page, error) {
	name, repo, err := v.action()
	if err != nil {
		return page{}, err
	}
	words := actions[name]
	q := question{Title: fmt.Sprintf("%s %s?", words.verb, repo.Key()), Text: words.text, Button: words.verb, Back: repoPath(repo.Namespace, repo.Name)}
	_, view, err := d.view(v)
	if err != nil {
		return page{}, err
	}
	switch name {
	case "rollback":
		err = d.offerCommits(v, view, &q)
	case "approve":
		err = describeStage(v, view, &q)
	case "remove":
		err = describeRemovals(v, view, &q)
	}
	return confirmPage("/", q), err
}

func (d *dashboard) offerCommits(v *visit, view status.View, q *question) error {
	events, err := d.Store.Events(v.ctx, view.Name)
	if err != nil {
		return err
	}
	q.Choices = rollbackTargets(turns(events), view.State.Source.Commit)
	q.Chosen = v.Param("to")
	q.Dangerous = true
	if !slices.ContainsFunc(q.Choices, func(t turn) bool { return q.Chosen == "" || t.Commit == q.Chosen }) {
		return refuse(http.StatusConflict, "the history has no such earlier commit that was ready everywhere; `pushboat rollback --to COMMIT` takes any other")
	}
	return nil
}

// rollbackTargets lists once each commit that was ready everywhere, but for the current one.
func rollbackTargets(history []turn, current string) (targets []turn) {
	listed := map[string]bool{current: true}
	for _, t := range history {
		if t.WasReady && !listed[t.Commit] {
			listed[t.Commit] = true
			targets = append(targets, t)
		}
	}
	return targets
}

func describeStage(v *visit, view status.View, q *question) error {
	asked := view.Asked()
	i := slices.IndexFunc(asked, func(a status.Asked) bool { return a.Bundle == v.query.Get("bundle") && a.Stage == v.query.Get("stage") })
	if i < 0 {
		return refuse(http.StatusConflict, "that stage does not await approval")
	}
	stage, commit := asked[i], view.State.Plan.Commit
	q.Title = fmt.Sprintf("Approve stage %s?", stage.Stage)
	q.Clusters = namesOf("cluster", sets.KeySet(stage.Generations))
	q.Text = fmt.Sprintf("Bundle %s of %s, as of commit %s, goes to %s:", stage.Bundle, view.Name, short(commit), count(stage.Clusters, "cluster"))
	q.Fields = map[string]string{"bundle": stage.Bundle, "stage": stage.Stage, "commit": commit}
	return nil
}

func describeRemovals(v *visit, view status.View, q *question) error {
	const maxShown = 100
	removals := view.HeldRemovals(v.configured)
	if len(removals) == 0 {
		return refuse(http.StatusConflict, "no removal awaits approval")
	}
	all := count(len(removals), "deployment")
	q.Title = fmt.Sprintf("Remove %s of %s?", all, view.Name)
	q.Button = "Remove " + all
	q.Dangerous = true
	q.Text = "They are uninstalled from their clusters. This cannot be undone."
	q.Fields = map[string]string{"shown": model.Hash(identities(removals))}
	q.Removals, q.MoreRemovals = first(removals, maxShown)
	return nil
}

// identities keeps of each removal only what a request for it needs.
func identities(removals []status.Removal) status.RemovalRequest {
	var request status.RemovalRequest
	for _, r := range removals {
		request.Items = append(request.Items, status.Removal{Bundle: r.Bundle, Cluster: r.Cluster, Generation: r.Generation})
	}
	return request
}

// outcome is the page for a control that has more to say than that it is done.
type outcome struct {
	model.ControlReply
	Back string
}

func (d *dashboard) act(v *visit) (page, error) {
	name, repo, err := v.action()
	if err != nil {
		return page{}, err
	}
	form, path := v.request.PostForm, repoPath(repo.Namespace, repo.Name)
	done := page{redirect: path + "?done=" + name}
	switch {
	case name == "remove":
		return done, d.remove(v, path)
	case name == "approve" && (form.Get("bundle") == "" || form.Get("commit") == ""), name == "rollback" && form.Get("to") == "":
		return page{}, refuse(http.StatusBadRequest, "the form does not say which commit it is for")
	case name == "approve":
		request := status.ApprovalRequest{Bundle: form.Get("bundle"), Stage: form.Get("stage"), Commit: form.Get("commit")}
		_, err = post[status.Approval](d, v, path+"/approve", request)
		return done, err
	}
	reply, err := post[model.ControlReply](d, v, path+"/"+name, server.RollbackRequest{To: form.Get("to")})
	result := page{Section: "/", template: "outcome", Data: outcome{reply, path}}
	switch {
	case reply.Edit != nil:
		result.Title = "One edit to make"
	case err != nil:
		return page{}, err
	case reply.Result == model.ControlDone && len(reply.Warnings) == 0:
		return done, nil
	case reply.Result == model.ControlDone:
		result.Title = "Done"
	default:
		result.Title = "Nothing to change"
	}
	return result, nil
}

// remove approves the removals that were shown, and none if the list has changed since.
func (d *dashboard) remove(v *visit, path string) error {
	_, view, err := d.view(v)
	if err != nil {
		return err
	}
	request := identities(view.HeldRemovals(v.configured))
	if model.Hash(request) != v.request.PostForm.Get("shown") {
		return refuse(http.StatusConflict, "what awaits removal has changed since it was shown; nothing was removed")
	}
	_, err = post[status.Page[status.Removal]](d, v, path+"/removals", request)
	return err
}
