package diff

import (
	"fmt"
	"math"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// MaxMarkdown is in bytes. It leaves room, under GitHub's 65,536 characters, for a few lines of a CI job's own.
const MaxMarkdown = 65_000

// Markdown formats a preview for a pull request's comment. Other people's text
// stands only in code fences. If it is too long, the diffs are shortened first,
// and then the end is left out, so that deletions are the last to go.
func (r Result) Markdown() string {
	sections := r.sections()
	var text string
	for _, diffLines := range []int{math.MaxInt, 200, 50, 10, 0} {
		var whole bool
		text, whole = r.markdown(sections, diffLines)
		if whole {
			break
		}
	}
	return text
}

func (r Result) markdown(sections []section, diffLines int) (text string, whole bool) {
	const (
		ending = "\nThe rest does not fit in a comment: run `pushboat diff` to see it.\n"
		// slack holds a section's title, and ending.
		slack = 200
	)
	var out strings.Builder
	fmt.Fprintf(&out, "## Pushboat preview\n\n%s\n%s\n", fenced([]string{clip(r.subject())}), r.totals())
	for _, s := range sections {
		fmt.Fprintf(&out, "\n### %s\n", s.title)
		for _, b := range s.blocks {
			lines := b.lines(diffLines)
			size, fence, fit := 0, len("```"), 0
			for _, line := range lines {
				size += len(line) + 1
				fence = max(fence, backticks(line)+1)
				if out.Len()+size+2*fence+slack > MaxMarkdown {
					break
				}
				fit++
			}
			if fit > 0 {
				out.WriteString("\n" + fenced(lines[:fit]))
			}
			if fit < len(lines) {
				return out.String() + ending, false
			}
		}
	}
	return out.String(), true
}

func (b block) lines(diffLines int) []string {
	var lines []string
	if b.heading != "" {
		lines = append(lines, "# "+clip(b.heading))
	}
	for _, e := range b.entries {
		sign := "! "
		if strings.HasPrefix(e.line, string(Delete)+" ") {
			sign = "- "
		}
		lines = append(lines, sign+clip(e.line))
		for _, line := range e.diff[:min(len(e.diff), diffLines)] {
			// Some parsers cap a fence's length, but none takes a line indented this far for one.
			if strings.HasPrefix(strings.TrimSpace(line), "```") && !strings.HasPrefix(line, "    ") {
				line = "    " + line
			}
			lines = append(lines, clip(line))
		}
		if len(e.diff) > diffLines {
			lines = append(lines, "@@ "+model.Plural(len(e.diff)-diffLines, "line")+" left out @@")
		}
	}
	return lines
}

func clip(line string) string {
	const longest = 2000
	if len(line) > longest {
		return strings.ToValidUTF8(line[:longest], "") + "…"
	}
	return line
}

// backticks returns the length of the longest run of them.
func backticks(line string) (longest int) {
	for _, run := range strings.FieldsFunc(line, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	return longest
}

// fenced puts lines in a fence that none of them can close.
func fenced(lines []string) string {
	body := strings.Join(lines, "\n")
	fence := strings.Repeat("`", max(backticks(body)+1, 3))
	return fence + "diff\n" + body + "\n" + fence + "\n"
}
