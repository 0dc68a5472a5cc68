package bundle

import (
	"fmt"
	"path"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
)

const ignoreFile = ".fleetignore"

// ignoreRule is a line of a .fleetignore, which is matched against base names.
type ignoreRule struct {
	pattern  string
	dirsOnly bool
}

func (r ignoreRule) matches(name string, isDir bool) bool {
	ok, _ := path.Match(r.pattern, name)
	return ok && (isDir || !r.dirsOnly)
}

// parseIgnore warns of the lines that work in a .gitignore but not here.
func parseIgnore(file string, data []byte) (rules []ignoreRule, warnings []Problem, err error) {
	text, err := manifest.Text(file, data)
	if err != nil {
		return nil, nil, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		pattern := strings.TrimRight(line, " \t")
		if strings.HasSuffix(pattern, `\`) && pattern != line {
			pattern = line[:len(pattern)+1]
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		var rule ignoreRule
		rule.pattern, rule.dirsOnly = strings.CutSuffix(pattern, "/*")
		if _, err := path.Match(rule.pattern, ""); err != nil {
			return nil, nil, Problem{File: file, Line: i + 1, Message: fmt.Sprintf("%q is not a valid pattern", pattern)}
		}
		if strings.Contains(rule.pattern, "/") || pattern[0] == '!' {
			warnings = append(warnings, Problem{File: file, Line: i + 1, Message: fmt.Sprintf(
				"%q does not work as in .gitignore: a pattern is a file's or folder's name, or folder/*", pattern)})
		}
		rules = append(rules, rule)
	}
	return rules, warnings, nil
}
