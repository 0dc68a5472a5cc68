package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/render"
)

// A parent and its child exchange gob messages over the child's standard input
// and output. The parent sends a request. The child replies with any number of
// questions, each of which the parent answers, and then with a problem, or with the
// size of its output and then the output.
//
// A rollout renders one chart for many clusters. So both sides keep the last
// files and the last CRDs, and do not send the same ones again.

// request starts a render, or else answers a question.
type request struct {
	// Input is a render.Input as JSON, less the files, which are cheaper as they are.
	Input        []byte
	Files, Chart bundle.Files
	// SameFiles stands for the Files and Chart of the last render.
	SameFiles bool
	Online    bool

	// Found is the JSON of what a lookup returned.
	Found       []byte
	LookupError string
}

// reply is a question, or else a part of the result.
type reply struct {
	Question *question

	// Size is that of the output once it is decoded.
	Size int64
	// Output is a render.Output as JSON, less its CRDs. Those are JSON too, and nil if they are the last ones.
	Output, CRDs []byte
	Problem      *bundle.Problem
}

type question struct{ APIVersion, Kind, Namespace, Name string }

func newRequest(in render.Input, online bool) (r request, err error) {
	r = request{Files: in.Files, Chart: in.Chart, Online: online}
	in.Files, in.Chart = nil, nil
	r.Input, err = json.Marshal(in)
	return r, err
}

func (q question) answer(lookup render.Lookup) (r request) {
	found, err := lookup(q.APIVersion, q.Kind, q.Namespace, q.Name)
	if err == nil {
		r.Found, err = json.Marshal(found)
	}
	if err != nil {
		r.LookupError = err.Error()
	}
	return r
}

// sent is what a parent knows that its child has kept.
type sent struct {
	files, chart bundle.Files
	crds         []manifest.Object
}

// shorten returns the request to send in place of r.
func (s *sent) shorten(r request) request {
	if s.files != nil && maps.EqualFunc(s.files, r.Files, bytes.Equal) && maps.EqualFunc(s.chart, r.Chart, bytes.Equal) {
		r.Files, r.Chart, r.SameFiles = nil, nil, true
	} else {
		s.files, s.chart = maps.Clone(r.Files), maps.Clone(r.Chart)
	}
	return r
}

// decode reads a reply that has an output.
func (s *sent) decode(r reply) (out render.Output, err error) {
	if r.CRDs != nil {
		s.crds = nil
		err = json.Unmarshal(r.CRDs, &s.crds)
	}
	if err = cmp.Or(err, json.Unmarshal(r.Output, &out)); err != nil {
		return render.Output{}, errors.Join(errors.New("the result is unreadable"), err)
	}
	out.CRDs = manifest.DeepCopy(s.crds)
	return out, nil
}
