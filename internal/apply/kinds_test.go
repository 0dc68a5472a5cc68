package apply

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pushboat/pushboat/internal/kube"
	"github.com/pushboat/pushboat/internal/testenv"
)

// tryUntilServed tries again for as long as a deploy job would wait.
func (s *site) tryUntilServed(text string) (change *Change, err error) {
	s.t.Helper()
	testenv.Eventually(s.t, time.Minute, func() error {
		if change, err = s.try(text); errors.Is(err, ErrAwaitsCRD) {
			return err
		}
		return nil
	})
	return change, err
}

func TestAllElseIsAppliedWhileAKindIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{})
	text := thing("v2", "size: 1") + "\n---\n" + objectWith("ConfigMap", "data: {template: x}")
	_, err := s.try(text)
	wantVerdict(t, errors.Is(err, kube.ErrNotServed), true)
	wantReason(t, err.Error(), "does not serve the kind Thing")
	s.want("{.data.template}", "x")

	s.define()
	s.commit(text)
}

func TestKindThatNothingCanMakeChangesNothing(t *testing.T) {
	t.Parallel()
	for _, wrong := range []string{
		strings.Replace(deploymentWith("", ""), "apps/v1", "apps/v1beta1", 1), objectWith("Sevrice", ""), thingCRD("") + thing("v9", ""),
	} {
		s := newSite(t, Set{})
		_, err := s.try(wrong + "\n---\n" + objectWith("ConfigMap", ""))
		wantVerdict(t, errors.Is(err, kube.ErrNotServed), true)
		wantVerdict(t, s.live() == nil, true)
	}
}

// delayCRDs stands in for a cluster that is slow to establish CRDs: it hides that it has.
func delayCRDs(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if strings.Contains(r.URL.Path, "example.com/") {
		http.NotFound(w, r)
		return
	}
	r.Header.Del("Accept-Encoding")
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = w.Write([]byte(strings.ReplaceAll(reply.Body.String(), `"type":"Established"`, `"type":"Pending"`)))
}

func TestSlowCRDIsAWaitAndNoFailure(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{})
	s.proxy.Intercept(delayCRDs)
	text := thingCRD("") + thing("v2", "size: 1") + "\n---\n" + objectWith("ConfigMap", "data: {a: x}")
	_, err := s.try(text)
	if !errors.Is(err, ErrAwaitsCRD) {
		t.Fatalf("got %v, want a wait", err)
	}
	s.want("{.data.a}", "x")

	s.proxy.Intercept(nil)
	s.objects(s.refOf(thing("v2", "")))
	s.commit(text)
}

func TestCRDWhoseNamesAreTakenFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, Set{})
	s.createAs("operator", strings.NewReplacer("things", "others", "kind: Thing,", "kind: Other, shortNames: [things],").Replace(thingCRD("")))
	s.objects(s.refOf(strings.Replace(thing("v1", ""), "Thing", "Other", 1)))
	_, err := s.tryUntilServed(thingCRD("") + thing("v2", ""))
	wantReason(t, err.Error(), "does not establish it")
}
