package fetch

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/redact"
)

func TestCuttingASubjectSplitsNeitherASecretNorARune(t *testing.T) {
	t.Parallel()
	secrets := &redact.Redactor{}
	secrets.Set([]string{"a-long-git-password"})
	start := strings.Repeat("x", maxSubject-len(redact.Mask))
	for subject, want := range map[string]string{
		"Short":                       "Short",
		start + "a-long-git-password": start + redact.Mask,
		start + "123456789é":          start + "123456789",
	} {
		if got := ClipSubject(subject, secrets); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
