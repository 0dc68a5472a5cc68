package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// codeLink matches a link whose text names a function, a method or a type, and whose target is a Go file.
var codeLink = regexp.MustCompile("\\[`(?:(\\w+)\\.)?(\\w+)`\\]\\(([^)]+\\.go)\\)")

func TestNamesThatLinkToCodeAreDeclaredThere(t *testing.T) {
	found := 0
	for _, page := range manualPages(t) {
		for _, link := range codeLink.FindAllStringSubmatch(prose(t, page), -1) {
			found++
			receiver, name, path := link[1], link[2], link[3]
			declaration := `(?m)^(func|type) ` + name + `\b`
			if receiver != "" {
				declaration = `(?m)^func \(\w+ \*?` + receiver + `\) ` + name + `\(`
			}
			source, err := os.ReadFile(filepath.Join(filepath.Dir(page), path))
			if err != nil || !regexp.MustCompile(declaration).Match(source) {
				t.Errorf("%s: %s is out of date", filepath.Base(page), link[0])
			}
		}
	}
	if found == 0 {
		t.Error("found no links to code")
	}
}
