package fetch

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/memory"
)

func TestOnlyBundlesThatDoNotFitInMemoryFail(t *testing.T) {
	repository := fstest.MapFS{}
	add := func(name string, data []byte) { repository[name] = &fstest.MapFile{Data: data} }
	for i := range 20 { // Together they are larger than the limit, but not once they are compressed.
		add(fmt.Sprintf("fits%d/a.yaml", i), bytes.Repeat([]byte("#"), 1<<20))
	}
	noise := make([]byte, 5<<20)
	_, _ = rand.Read(noise)
	add("big-file/a.yaml", make([]byte, 9<<20))
	add("big-upload/a.yaml", noise)
	add("big-values/fleet.yaml", []byte("helm: {chart: 'oci://a/b', valuesFiles: [v.yaml]}"))
	add("big-values/v.yaml", []byte("a: ["+strings.Repeat("1,", 100_000)+"]"))
	add("big-ignored/Chart.yaml", []byte("name: a"))
	add("big-ignored/.helmignore", []byte("*.bin"))
	add("big-ignored/a.bin", make([]byte, 9<<20))

	claim := memory.NewPool(memory.Limits{Size: 8 << 20}).NewClaim()
	files := newCollected(memory.WithClaim(t.Context(), claim), func(string) bool { return false })
	scan := files.forUpload().Discover(repository, bundle.Scope{RepoName: "r", Paths: []string{"*"}})
	if len(scan.Bundles) != 24 || len(scan.Errors) > 0 {
		t.Fatalf("got %d bundles, and %v", len(scan.Bundles), scan.Errors)
	}
	for _, b := range scan.Bundles {
		_, isEncoded := files.encoded[b.Content]
		refused := len(b.Errors) == 1 && strings.Contains(b.Errors[0].Message, "--memory-limit")
		if fits := strings.HasPrefix(b.Dir, "fits"); isEncoded != fits || refused == fits || b.Files != nil {
			t.Errorf("%s: encoded is %t, with %d files and %v", b.Dir, isEncoded, len(b.Files), b.Errors)
		}
	}
}
