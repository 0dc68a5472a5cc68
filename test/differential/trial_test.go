package differential

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
)

// A trial takes one sequence through its steps, in two namespaces. After each step it gives Helm's
// twin the content of Pushboat's, so that one difference does not hide or cause the next.
type trial struct {
	sequence
	*rig
	helmTwin, pushboatTwin namespace
	chartDir               string

	// deployed is the last chart that was not refused, and before the state of each object when the commit came.
	deployed chart
	before   map[string]state
	// past holds the views of each object after each step.
	past map[string][]views
	// edited names the kinds whose objects have been edited by hand.
	edited []string
	// ended means that the twins can no longer be compared.
	ended bool

	result
}

type state struct {
	content object
	uid     string
}

// result is what a trial found.
type result struct {
	// story names each step so far, and faults are the differences that no departure explains.
	story, faults []string
	// departures has a name for each difference that one explains.
	departures []string
	// compared counts the steps that both tools took.
	compared int
}

func (r result) report(name string) string {
	return fmt.Sprintf("%s\n%s\n\n%s", name, strings.Join(r.story, "\n"), strings.Join(r.faults, "\n"))
}

func (t *trial) faultf(i int, format string, args ...any) {
	t.faults = append(t.faults, fmt.Sprintf("step %d: ", i)+fmt.Sprintf(format, args...))
}

// prepare makes a step's edits by hand, and writes its chart for both tools.
func (t *trial) prepare(ctx context.Context, i int) error {
	s := t.steps[i]
	t.story = append(t.story, fmt.Sprint("step ", i))
	for _, e := range s.edits {
		if err := t.editByHand(ctx, e); err != nil {
			return err
		}
	}
	for _, change := range s.changes {
		t.story = append(t.story, "  in git, "+change)
	}
	t.before = map[string]state{}
	for name, manifest := range t.objectsOf(s) {
		content, uid, err := t.pushboatTwin.read(ctx, manifest)
		if err != nil {
			return err
		}
		t.before[name] = state{content, uid}
	}
	version := i
	if s.unchanged {
		version--
	}
	committed := s.chart
	if s.planted != nil {
		committed = s.planted
	}
	if i < t.takeover {
		t.story = append(t.story, "  Helm deploys both twins")
	} else if err := t.pushboat.write(t.name, t.pushboatTwin, committed, version); err != nil {
		return err
	}
	return writeChart(t.chartDir, s.chart, version)
}

// objectsOf returns a step's objects, and those that it removes.
func (t *trial) objectsOf(s step) chart {
	all := chart{}
	maps.Copy(all, t.deployed)
	maps.Copy(all, s.chart)
	return all
}

func (t *trial) editByHand(ctx context.Context, e handEdit) error {
	content, _, err := t.pushboatTwin.read(ctx, t.deployed[e.kind])
	if err != nil {
		return err
	}
	did := e.apply(content, func(edited object) bool { return t.pushboatTwin.edit(ctx, edited, dryRun) == nil })
	if did == "" {
		return nil
	}
	t.edited = append(t.edited, e.kind)
	t.story = append(t.story, "  by hand, "+e.kind+": "+did)
	return errors.Join(t.helmTwin.edit(ctx, content, nil), t.pushboatTwin.edit(ctx, content, nil))
}

// finish runs Helm, waits for Pushboat to deploy the commit, and judges the results.
func (t *trial) finish(ctx context.Context, i int, commit string) error {
	s := t.steps[i]
	if i < t.takeover {
		err := errors.Join(t.deployWithHelm(ctx, t.helmTwin, s), t.deployWithHelm(ctx, t.pushboatTwin, s))
		t.deployed = s.chart
		return err
	}
	var helmRefusal error
	if !s.unchanged {
		helmRefusal = t.helm.upgrade(ctx, t.helmTwin, t.chartDir)
	}
	// A failure that is not expected may be the last commit's, or may pass at a retry.
	failures := 3
	if s.refused != "" {
		failures = 1
	}
	d, err := t.pushboat.await(ctx, t.name, commit, failures)
	if err != nil {
		return err
	}
	t.compared++
	return t.judge(ctx, i, helmRefusal, d)
}

func (t *trial) deployWithHelm(ctx context.Context, n namespace, s step) error {
	if t.helm.upgrade(ctx, n, t.chartDir) == nil {
		return nil
	}
	return t.reinstall(ctx, n, s)
}

// reinstall gets Helm past an upgrade that it cannot make. Its uninstall forgets what that upgrade was to remove.
func (t *trial) reinstall(ctx context.Context, n namespace, s step) error {
	return errors.Join(t.helm.uninstall(ctx, n), t.removeDropped(ctx, n, s), t.helm.upgrade(ctx, n, t.chartDir))
}

func (t *trial) removeDropped(ctx context.Context, n namespace, s step) (err error) {
	for name, manifest := range t.deployed {
		if s.chart[name] == nil {
			err = errors.Join(err, n.remove(ctx, manifest))
		}
	}
	return err
}

// align gives Helm's twin the content of Pushboat's. Helm keeps no history but its last manifest, so it does not notice.
func (t *trial) align(ctx context.Context) error {
	for _, manifest := range t.deployed {
		helm, _, helmErr := t.helmTwin.read(ctx, manifest)
		pushboat, _, err := t.pushboatTwin.read(ctx, manifest)
		if err = errors.Join(err, helmErr); err == nil && !same(helm, pushboat) {
			err = t.helmTwin.edit(ctx, pushboat, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
