package helm

import (
	"testing"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"
)

func TestCopyOfARevisionUnderAnotherNameIsNotTrimmed(t *testing.T) {
	h := &history{secrets: map[string]*corev1.Secret{"backup-of-v1": {}}}
	for version := 1; version <= 4; version++ {
		r := &release.Release{Name: "web", Version: version, Info: &release.Info{Status: release.StatusSuperseded}}
		h.revisions = append(h.revisions, r)
		if version > 1 {
			h.secrets[secretName(r)] = &corev1.Secret{}
		}
	}
	if excess := h.takeExcess(2); len(excess) != 1 || excess[0] != h.secrets["sh.helm.release.v1.web.v2"] {
		t.Errorf("want only the Secret of revision 2, have %v", excess)
	}
}
