package fetch

import (
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/redact"
	"github.com/pushboat/pushboat/internal/source"
)

func TestCuttingASubjectSplitsNeitherASecretNorARune(t *testing.T) {
	t.Parallel()
	f := &fetching{Run: &job.Run{Services: job.Services{Secrets: &redact.Redactor{}}}}
	f.Secrets.Set([]string{"a-long-git-password"})
	start := strings.Repeat("x", maxSubject-len(redact.Mask))
	for subject, want := range map[string]string{
		"Short":                       "Short",
		start + "a-long-git-password": start + redact.Mask,
		start + "123456789é":          start + "123456789",
	} {
		if f.read = (&source.Checkout{Subject: subject}); f.subject() != want {
			t.Errorf("got %q, want %q", f.subject(), want)
		}
	}
}
