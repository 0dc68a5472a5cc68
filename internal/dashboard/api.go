package dashboard

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/pushboat/pushboat/internal/status"
)

// reply holds an answer of the API.
type reply struct {
	bytes.Buffer
	header http.Header
	code   int
}

func (r *reply) Header() http.Header  { return r.header }
func (r *reply) WriteHeader(code int) { r.code = code }

// call makes a request of the API within this process, in the visitor's name.
// Every write goes this way, and so has the API's checks and history. A page that
// reads the Store itself must check the visitor's rights itself. The result holds
// whatever came with an error.
func call[T any](d *dashboard, v *visit, method, path string, body []byte) (result T, err error) {
	request, err := http.NewRequestWithContext(v.ctx, method, "/api/v1"+path, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Host, request.RemoteAddr = v.request.Host, v.request.RemoteAddr
	request.Header.Set("Authorization", "Bearer "+v.token)
	request.Header.Set("Content-Type", "application/json")
	answer := &reply{header: http.Header{}}
	d.routes.ServeHTTP(answer, request)
	err = json.Unmarshal(answer.Bytes(), &result)
	if answer.code >= http.StatusBadRequest {
		var problem struct{ Error string }
		if err := json.Unmarshal(answer.Bytes(), &problem); err != nil {
			return result, err
		}
		return result, refuse(answer.code, problem.Error)
	}
	return result, err
}

func post[T, Request any](d *dashboard, v *visit, path string, request Request) (result T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	return call[T](d, v, http.MethodPost, path, body)
}

// callAll reads every page of one of the API's lists.
func callAll[T any](d *dashboard, v *visit, path string) (all []T, err error) {
	path, query, _ := strings.Cut(path, "?")
	for next := ""; ; {
		part, err := call[status.Page[T]](d, v, http.MethodGet, path+"?limit=5000&next="+next+"&"+query, nil)
		all = append(all, part.Items...)
		next = part.Next
		if err != nil || next == "" {
			return all, err
		}
	}
}
