package bundle

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// filesCall captures the name or pattern that a template gives to .Files.
var filesCall = regexp.MustCompile(`\.Files\.(?:Get|GetBytes|Glob|Lines)\s+"([^"]+)"`)

// warnOfHiddenFiles finds templates that ask for a file whose name starts with a dot. Helm offers such a file, and Fleet does not.
func (c *collector) warnOfHiddenFiles(dir string) {
	hidden := slices.DeleteFunc(slices.Clone(c.hidden), func(name string) bool { return !within(dir, name) })
	if len(hidden) == 0 {
		return
	}
	templates := c.files.Under(path.Join(dir, "templates"))
	for _, template := range slices.Sorted(maps.Keys(templates)) {
		for _, call := range filesCall.FindAllSubmatch(templates[template], -1) {
			asked := path.Join(dir, string(call[1]))
			i := slices.IndexFunc(hidden, func(name string) bool {
				folder, isRecursive := strings.CutSuffix(asked, "/**")
				matches, _ := path.Match(asked, name)
				return matches || within(name, asked) || (isRecursive && within(folder, name))
			})
			if i >= 0 {
				c.warnings = append(c.warnings, Problem{File: path.Join(dir, "templates", template), Message: fmt.Sprintf(
					".Files does not have %s, since names that start with a dot are left out of a bundle; rename it", hidden[i])})
				hidden = slices.Delete(hidden, i, i+1)
			}
		}
	}
}

// noteHidden passes over the files that steer git, Helm and Fleet, which no chart wants.
func (c *collector) noteHidden(name string) {
	if base := path.Base(name); !strings.HasPrefix(base, ".git") && !strings.HasSuffix(base, "ignore") && base != ".keep" && len(c.hidden) < maxProblems {
		c.hidden = append(c.hidden, name)
	}
}
