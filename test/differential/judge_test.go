package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// judge compares the outcomes of a step, and then the objects.
func (t *trial) judge(ctx context.Context, i int, helmRefusal error, d deployment) error {
	s := t.steps[i]
	switch refused := d.State == "Failed"; {
	case refused && helmRefusal == nil:
		t.ended = true
		return t.judgeLoneRefusal(ctx, i, d)
	case refused && s.refused == "":
		// Each tool has applied some of the other objects, and not the same ones.
		t.story = append(t.story, fmt.Sprintf("  both refuse: %v; %s", helmRefusal, d.Message))
		t.ended = true
		return nil
	case refused:
		return t.judgeRefusal(ctx, i, d)
	case s.refused != "":
		t.faultf(i, "Pushboat deploys a bad value; Helm's error is %v", helmRefusal)
		t.ended = true
		return nil
	case d.State == "Drifted" && !s.unchanged:
		t.faultf(i, "Pushboat reports drift in what it has just applied: %s%s", d.Message, t.describe(s, d.Message))
	}
	return t.judgeObjects(ctx, i, helmRefusal)
}

// describe shows the objects that a message names.
func (t *trial) describe(s step, message string) (text string) {
	for _, name := range s.chart.kinds() {
		if strings.Contains(message, name+" ") {
			text += fmt.Sprintf("\n  old chart: %s\n  live:      %s\n  new chart: %s", show(t.deployed[name]), show(t.before[name].content), show(s.chart[name]))
		}
	}
	return text
}

// judgeLoneRefusal is for a commit that Helm has deployed.
func (t *trial) judgeLoneRefusal(ctx context.Context, i int, d deployment) error {
	if t.steps[i].chart["Service"] != nil {
		service, err := t.look(ctx, i, "Service")
		if err != nil {
			return err
		}
		if isPortClash(service, d.Message) {
			t.departures = append(t.departures, portClash)
			return nil
		}
	}
	t.faultf(i, "Helm deploys it, and Pushboat refuses: %s%s", d.Message, t.describe(t.steps[i], d.Message))
	return nil
}

// judgeRefusal wants an error that names the object, and the object as it was.
func (t *trial) judgeRefusal(ctx context.Context, i int, d deployment) error {
	s := t.steps[i]
	if !strings.Contains(d.Message, s.refused) {
		t.faultf(i, "the error does not name the %s: %s", s.refused, d.Message)
	}
	content, _, err := t.pushboatTwin.read(ctx, s.chart[s.refused])
	if before := t.before[s.refused].content; err == nil && !same(content, before) {
		t.faultf(i, "a refused commit changed %s\n  into %s", show(before), show(content))
	}
	return errors.Join(err, t.align(ctx))
}

// judgeObjects compares the twins after a step that Pushboat has deployed.
func (t *trial) judgeObjects(ctx context.Context, i int, helmRefusal error) error {
	s := t.steps[i]
	if helmRefusal != nil {
		t.story = append(t.story, fmt.Sprintf("  %v", helmRefusal))
		t.departures = append(t.departures, cannotUpgrade)
		if err := t.reinstall(ctx, t.helmTwin, s); err != nil {
			return err
		}
	}
	for _, name := range t.objectsOf(s).kinds() {
		v, err := t.look(ctx, i, name)
		if err != nil {
			return err
		}
		v.earlier, t.past[name] = t.past[name], append(t.past[name], v)
		for _, difference := range v.differences() {
			switch departure := departureFor(difference); {
			case helmRefusal != nil && difference.asGitDeclares(): // the new install has lost what others had added
			case departure != "":
				t.departures = append(t.departures, departure)
			default:
				t.faultf(i, "%s", difference)
			}
		}
	}
	err := t.removeDropped(ctx, t.pushboatTwin, s) // such as one that the takeover kept
	t.deployed = s.chart
	return errors.Join(err, t.align(ctx))
}

// look gathers the views of one object, and checks that Pushboat has not made it anew, which Helm never does.
func (t *trial) look(ctx context.Context, i int, name string) (views, error) {
	s, before := t.steps[i], t.before[name]
	manifest := t.objectsOf(s)[name]
	helm, _, helmErr := t.helmTwin.read(ctx, manifest)
	pushboat, uid, pushboatErr := t.pushboatTwin.read(ctx, manifest)
	if before.uid != "" && uid != "" && uid != before.uid {
		t.faultf(i, "Pushboat replaced the %s", name)
	}
	old := t.deployed[name]
	v := views{
		kind: name, takeover: i == t.takeover, editedByHand: slices.Contains(t.edited, name),
		helm: viewOf(helm), pushboat: viewOf(pushboat), live: viewOf(before.content), oldChart: viewOf(old), chart: viewOf(s.chart[name]),
	}
	var oldErr, newErr error
	if old != nil {
		v.oldFresh, oldErr = t.unused.fresh(ctx, old)
	}
	if s.chart[name] != nil {
		v.fresh, newErr = t.unused.fresh(ctx, manifest)
	}
	return v, errors.Join(helmErr, pushboatErr, oldErr, newErr)
}

// viewOf makes a missing object a nil view, rather than a view of a nil map.
func viewOf(o object) any {
	if o == nil {
		return nil
	}
	return o
}
