package kube

import (
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestOnlyTheClustersOwnWordMakesAnObjectAbsent(t *testing.T) {
	c, proxy := connect(t, Options{})
	job := model.Ref{Group: "batch", Version: "v1", Kind: "Job", Namespace: c.Namespace, Name: "a"}
	for _, ref := range []model.Ref{job, {Group: "none.example", Version: "v1", Kind: "Widget", Name: "a"}} {
		if live, err := c.Get(t.Context(), ref, c.AnyKind); live != nil || err != nil {
			t.Errorf("%v: got %v, %v", ref, live, err)
		}
	}
	for _, status := range []int{http.StatusNotFound, http.StatusServiceUnavailable} {
		proxy.Intercept(testenv.When(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/jobs/a") }, testenv.Refuse(status)))
		if _, err := c.Get(t.Context(), job, c.AnyKind); err == nil || apierrors.IsNotFound(err) {
			t.Errorf("a bare %d gave %v", status, err)
		}
	}
}
