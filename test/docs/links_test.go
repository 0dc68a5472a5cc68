package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9_ -]`)
)

func TestLinksLeadToFilesAndHeadingsThatExist(t *testing.T) {
	for _, page := range append(manualPages(t), readme(t)) {
		for _, link := range localLinks(t, page) {
			path, anchor, _ := strings.Cut(link, "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", filepath.Base(page), link, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, which has no such heading", filepath.Base(page), link)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	links := localLinks(t, readme(t))
	for _, page := range manualPages(t) {
		if link := "docs/" + filepath.Base(page); !slices.Contains(links, link) {
			t.Errorf("README.md does not link to %s", link)
		}
	}
}

func readme(t *testing.T) string { return filepath.Join(testenv.Root(t), "README.md") }

func manualPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	if len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	return pages
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// localLinks returns the page's links that stay within the repository.
func localLinks(t *testing.T, page string) []string {
	t.Helper()
	var links []string
	for _, match := range linkTarget.FindAllStringSubmatch(prose(t, page), -1) {
		if !strings.Contains(match[1], "://") {
			links = append(links, match[1])
		}
	}
	return links
}

// anchors returns the anchors that GitHub gives the page's headings.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	var all []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}
