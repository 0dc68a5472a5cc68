package describe

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/pushboat/pushboat/internal/diff"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
)

// This file masks what was found, and then cuts it to size. A secret that was cut first would not be recognised.

const (
	// maxBytes bounds an answer's JSON, and maxDiff one object's difference.
	maxBytes = 256 << 10
	maxDiff  = 16 << 10
	cutMark  = "@@ the rest is left out @@\n"
)

// describe returns the findings masked, worst first.
func (f findings) describe(mask *diff.Masker) model.Description {
	d := model.Description{Objects: []model.Object{}, MoreObjects: f.unread, Notes: job.Abridge(f.notes, mask.Text, "notes")}
	for _, o := range f.objects {
		d.Objects = append(d.Objects, o.describe(mask))
	}
	states := model.States()
	slices.SortStableFunc(d.Objects, func(a, b model.Object) int {
		return cmp.Or(slices.Index(states, a.State)-slices.Index(states, b.State), strings.Compare(a.Title(), b.Title()))
	})
	if f.release != nil {
		release := *f.release
		for _, text := range []*string{&release.Name, &release.Namespace, &release.Status, &release.Chart, &release.Version, &release.AppVersion, &release.Drift} {
			*text = model.Clip(mask.Name(*text))
		}
		d.Release = &release
	}
	return d
}

func (o object) describe(mask *diff.Masker) model.Object {
	out := model.Object{
		APIVersion: schema.GroupVersion{Group: o.Group, Version: o.Version}.String(), Kind: o.Kind,
		Namespace: mask.Name(o.Namespace), Name: mask.Name(o.Name),
		State: o.condition.State, Message: model.Clip(mask.Text(o.condition.Message)), Dropped: o.dropped, Hook: o.hook, Diagnosis: o.diagnosis,
	}
	out.Message = o.diagnosis.Problem.Explain(o.Ref, model.Condition{State: out.State, Message: out.Message})
	if o.hook != "" {
		out.Message = strings.TrimSuffix("is the "+o.hook+" hook: "+out.Message, ": ")
	}
	if o.Live != nil && o.Live.GetNamespace() == "" {
		out.Namespace = "" // it was recorded before the cluster knew its kind
	}
	if d := o.difference; d.Found() {
		out.Drift, out.Replace = model.Clip(mask.Text(d.String())), d.Replace
		if !d.Missing {
			out.Diff = cutDiff(mask.Drift(d.Live, d.Repaired))
		}
	}
	return out
}

// cutDiff keeps whole lines.
func cutDiff(text string) string {
	if len(text) <= maxDiff {
		return text
	}
	return text[:strings.LastIndexByte(text[:maxDiff], '\n')+1] + cutMark
}

// fit keeps a description within a number of bytes. Listing an object comes before showing another's difference.
func fit(d model.Description, limit int) model.Description {
	all := d.Objects
	d.Objects = []model.Object{}
	room := limit - sizeOf(d) - 100 // for the fields that are yet to be set
	for _, o := range all {
		if o.Diff != "" {
			o.Diff = cutMark
		}
		size := sizeOf(o) + 1
		if size > room {
			break
		}
		room -= size
		d.Objects = append(d.Objects, o)
	}
	for i := range d.Objects {
		if size := sizeOf(all[i].Diff); size <= room {
			room -= size
			d.Objects[i].Diff = all[i].Diff
		}
	}
	d.MoreObjects += len(all) - len(d.Objects)
	return d
}

func sizeOf(value any) int {
	text, _ := json.Marshal(value) // it is plain data
	return len(text)
}
