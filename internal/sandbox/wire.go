package sandbox

import (
	"encoding/json"
	"errors"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/render"
)

// A parent and its child exchange gob messages over the child's standard input
// and output. The parent sends a request. The child replies with any number of
// questions, each of which the parent answers, and then with a problem, or with the
// size of its output and then the output.

// request starts a render, or else answers a question.
type request struct {
	// Input is a render.Input as JSON, less the files, which are cheaper as they are.
	Input        []byte
	Files, Chart bundle.Files
	Online       bool

	// Found is the JSON of what a lookup returned.
	Found       []byte
	LookupError string
}

// reply is a question, or else a part of the result.
type reply struct {
	Question *question

	// Size is that of the output once it is decoded.
	Size int64
	// Output is a render.Output as JSON.
	Output  []byte
	Problem *bundle.Problem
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

func (r reply) decode() (render.Output, error) {
	if r.Problem != nil {
		return render.Output{}, *r.Problem
	}
	var out render.Output
	if err := json.Unmarshal(r.Output, &out); err != nil {
		return render.Output{}, errors.Join(errors.New("the result is unreadable"), err)
	}
	return out, nil
}
