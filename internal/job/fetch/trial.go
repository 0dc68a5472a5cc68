package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/chartrepo"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/plan"
	"github.com/pushboat/pushboat/internal/source"
	"github.com/pushboat/pushboat/internal/state"
)

const previewDownloads = 4

// TrialRequest asks for the bundles of a ref, or of an uploaded checkout, which is not to be deployed.
type TrialRequest struct {
	Repo *config.Repo
	// Ref is empty for the GitRepo's own. Checkout, if set, replaces it, and CheckoutID stands for its commit.
	Ref        string
	Checkout   []byte
	CheckoutID string
	// Stored is the GitRepo's scan in Redis, if it has one.
	Stored *state.Scan
}

// Trial is what a fetch job would store.
type Trial struct {
	// Ref and Commit say what was read from git.
	Ref, Commit string
	Scan        *state.Scan
	// Files holds the files of the bundles and charts, by hash.
	Files            map[string]bundle.Files
	Warnings, Errors []string
}

type trying struct {
	*job.Run
	handler *Handler
	repo    *config.Repo
	request TrialRequest
	result  Trial
}

// Try reads bundles and charts as a fetch job would, and stores nothing. After an error, the result holds what was found until then.
func (h *Handler) Try(ctx context.Context, run *job.Run, request TrialRequest) (Trial, error) {
	p := &trying{Run: run, handler: h, repo: request.Repo, request: request, result: Trial{Files: map[string]bundle.Files{}}}
	scan, err := p.scan(ctx)
	if err != nil {
		return p.result, err
	}
	p.result.Scan = scan
	err = p.download(ctx, scan)
	return p.result, err
}

// scan finds the bundles of the checkout or ref that was asked for.
func (p *trying) scan(ctx context.Context) (*state.Scan, error) {
	scan := &state.Scan{Spec: p.repo.SourceHash, Charts: map[string]model.Chart{}}
	if len(p.request.Checkout) > 0 {
		files, err := diff.Unpack(p.request.Checkout)
		if err != nil {
			return nil, err
		}
		// Like a new commit, it has the versions of its charts resolved afresh.
		scan.Commit, scan.Scan = p.request.CheckoutID, bundle.Discover(files, plan.ScanSpec(p.repo))
	} else if err := p.read(ctx, scan); err != nil {
		return nil, err
	}
	for _, b := range scan.Bundles {
		p.result.Files[b.Content] = b.Files
		for _, w := range b.Warnings {
			p.result.Warnings = append(p.result.Warnings, fmt.Sprintf("bundle %s: %v", b.Name, w))
		}
		for _, problem := range b.Errors {
			p.result.Errors = append(p.result.Errors, fmt.Sprintf("bundle %s: %v", b.Name, problem))
		}
	}
	for _, problem := range scan.Errors {
		if !slices.ContainsFunc(scan.Bundles, func(b bundle.Bundle) bool { return slices.Contains(b.Errors, problem) }) {
			p.result.Errors = append(p.result.Errors, problem.Error())
		}
	}
	return scan, nil
}

func (p *trying) read(ctx context.Context, scan *state.Scan) error {
	remote, err := RemoteOf(p.Config, p.repo)
	if err != nil {
		return err
	}
	if p.request.Ref != "" {
		remote.Branch, remote.Revision = "", p.request.Ref
	}
	p.result.Ref = cmp.Or(remote.Revision, remote.Branch, "HEAD")
	if err := p.handler.hosts.admit(source.Host(remote.URL)); err != nil {
		return err
	}
	tip, err := p.handler.Git.Resolve(ctx, remote, p.Job.QueuedAt)
	if err != nil {
		return err
	}
	return p.handler.Git.Read(ctx, remote, tip, func(c source.Checkout) error {
		p.result.Commit, scan.Commit, scan.Scan = c.Commit, c.Commit, bundle.Discover(c.FS, plan.ScanSpec(p.repo))
		return nil
	})
}

// download fills in scan.Charts. It keeps clear of the fetch jobs' downloads,
// whose files go to the first that asks.
func (p *trying) download(ctx context.Context, scan *state.Scan) error {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(previewDownloads)
	for name, want := range plan.Downloads(p.repo, p.Config.Namespace(p.repo.Namespace), scan.Bundles, p.handler.WidenTargets) {
		group.Go(func() error {
			d := &download{}
			err := p.Guard(func() error { return p.chart(ctx, scan, name, want, d) })
			if errors.As(err, new(*state.Error)) {
				return err
			}
			if err != nil {
				d.chart = model.Chart{Error: cmp.Or(context.Cause(ctx), err).Error()}
			}
			mu.Lock()
			defer mu.Unlock()
			scan.Charts[name], p.result.Files[d.chart.Content] = d.chart, d.files
			for _, w := range d.chart.Warnings {
				p.result.Warnings = append(p.result.Warnings, fmt.Sprintf("bundle %s: %s", want.Bundle.Name, w))
			}
			return nil
		})
	}
	return group.Wait()
}

// chart keeps the stored chart where a fetch job would: for the same commit, and while its registry is down.
func (p *trying) chart(ctx context.Context, scan *state.Scan, name string, want plan.Download, d *download) error {
	earlier := cmp.Or(p.request.Stored, &state.Scan{})
	useEarlier := func() (found bool, err error) {
		if old := earlier.Charts[name]; old.Content != "" && (!want.Ref.Local || old.From == want.Bundle.Content) {
			d.chart = old
			d.files, err = p.Store.Content(ctx, p.repo.Key(), old.Content)
		}
		return d.files != nil, err
	}
	if earlier.Commit == scan.Commit && earlier.Spec == scan.Spec && !earlier.Charts[name].Pending {
		if found, err := useEarlier(); found || err != nil {
			return err
		}
	}
	request, err := (&fetching{Run: p.Run, handler: p.handler, repo: p.repo}).request(ctx, scan, want)
	if request.Editions = nil; err == nil { // a pin's versions are for the pinned commit alone
		err = d.get(ctx, p.handler.Charts, request, want.Bundle.Content)
	}
	if errors.As(err, new(*chartrepo.UnavailableError)) {
		if found, readErr := useEarlier(); found || readErr != nil {
			d.chart.Warnings = []string{fmt.Sprintf("chart version %s stays in use: %v", d.chart.Version, err)}
			return readErr
		}
	}
	return err
}
