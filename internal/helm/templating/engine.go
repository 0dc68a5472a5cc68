package templating

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// runEngine executes a chart's templates. Helm offers an engine with DNS only
// for a rest.Config, so a chart that needs DNS gets its Lookup as a transport.
func runEngine(c *chart.Chart, values chartutil.Values, caps *chartutil.Capabilities, lookup Lookup, enableDNS bool) (map[string]string, error) {
	var text []byte
	if enableDNS {
		text = appendFiles(templateText(c, values), c, func(c *chart.Chart) []*chart.File { return c.Files })
	}
	needsDNS := bytes.Contains(text, []byte("getHostByName"))
	offerHelm4Functions(c, !needsDNS) // A transport can carry no function.
	if !needsDNS {
		return engine.RenderWithClientProvider(c, values, lookupClient{lookup: lookup})
	}
	var e engine.Engine
	if lookup != nil {
		kinds := capitalized.FindAllString(string(text)+" "+strings.Join(caps.APIVersions, " "), -1)
		slices.Sort(kinds)
		e = engine.New(&rest.Config{Host: "http://lookup.invalid", Transport: lookupTransport{lookup: lookup, kinds: slices.Compact(kinds)}})
	}
	e.EnableDNS = true
	return e.Render(c, values)
}

// lookupTransport answers the requests of Helm's lookup function from a Lookup. It opens no connection.
type lookupTransport struct {
	lookup Lookup
	// kinds are offered in every API version, each as a resource of its own name. Helm asks for that
	// list without naming the kind that it wants, so it holds each word of the chart that could be one.
	kinds []string
}

var (
	capitalized = regexp.MustCompile(`[A-Z][A-Za-z0-9]*`)
	// apiPath captures an API version, a namespace, a kind and a name.
	apiPath = regexp.MustCompile(`^(?:/api/(v1)|/apis/([^/]+/[^/]+))(?:(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?)?$`)

	errUnnamedKind = errors.New("a chart that uses getHostByName can look up only the kinds that it names in full")
)

func (t lookupTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	code := http.StatusOK
	answer, err := t.answer(request.URL.Path)
	switch {
	case err != nil:
		code = http.StatusInternalServerError
		answer = map[string]any{"apiVersion": "v1", "kind": "Status", "status": metav1.StatusFailure, "message": err.Error()}
	case answer == nil:
		code = http.StatusNotFound
	}
	body, err := json.Marshal(answer)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

// answer returns nil for an object that is not found.
func (t lookupTransport) answer(path string) (map[string]any, error) {
	parts := apiPath.FindStringSubmatch(path)
	if parts == nil {
		return nil, errUnnamedKind // Helm has left the API version and the kind empty
	}
	apiVersion, namespace, kind, name := cmp.Or(parts[1], parts[2]), parts[3], parts[4], parts[5]
	if kind == "" {
		var resources []metav1.APIResource
		for _, kind := range t.kinds {
			resources = append(resources, metav1.APIResource{Name: kind, Kind: kind, Namespaced: true})
		}
		return map[string]any{"apiVersion": "v1", "kind": "APIResourceList", "resources": resources}, nil
	}
	found, err := t.lookup(apiVersion, kind, namespace, name)
	if found != nil && found["kind"] == nil { // the client decodes nothing without one
		found["apiVersion"], found["kind"] = apiVersion, kind
	}
	return found, err
}
