package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's geometry. A bar ends at goalX when its figure equals its goal.
const (
	chartWidth, chartTop = 960, 52
	lineHeight           = 22
	barX, goalX          = 370, 550
	// longestBar is the multiple of the goal at which a bar is cut off.
	longestBar = 2
)

// The chart paints its own background, since a page's theme need not be the system's.
const chartStyle = `<style>
text{font:13px system-ui,sans-serif;fill:#1f2328} .title{font-weight:600} .back{fill:#fff} .goal{stroke:#1f2328;stroke-dasharray:4 3}
.met{fill:#2f7fd1} .missed{fill:#d9731a}
@media (prefers-color-scheme:dark){text{fill:#e6edf3} .back{fill:#0d1117} .goal{stroke:#e6edf3}}
</style>`

// chart draws each figure as a share of its goal.
func (r *report) chart() string {
	var body strings.Builder
	y := chartTop
	text := func(x int, class, s string) {
		fmt.Fprintf(&body, `<text x="%d" y="%d" class="%s">%s</text>`+"\n", x, y+15, class, html.EscapeString(s))
	}
	for _, result := range r.Results {
		if len(result.Errors) == 0 && !slices.ContainsFunc(result.Rows, func(line row) bool { return line.Goal != nil }) {
			continue
		}
		title := result.Case + ": " + result.Title
		if len(result.Errors) > 0 {
			title += ": FAILED"
		}
		text(12, "title", title)
		y += lineHeight
		for _, line := range result.Rows {
			if line.Goal == nil {
				continue
			}
			value, u := line.judged()
			class, label := "met", u.format(value)+", goal "+u.format(*line.Goal)
			if !line.met() {
				class, label = "missed", label+": missed"
			}
			var share float64
			if value > 0 {
				share = min(value / *line.Goal, longestBar)
			}
			width := max(int(share*(goalX-barX)), 1)
			text(28, "name", line.Name)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="14" class="%s"/>`+"\n", barX, y+4, width, class)
			fmt.Fprintf(&body, `<path d="M%d %dv%d" class="goal"/>`+"\n", goalX, y, lineHeight)
			text(max(barX+width, goalX)+8, "figure", label)
			y += lineHeight
		}
	}
	y += 8
	text(12, "note", "Many clusters are Cluster objects, each with its own client and namespace, on a few API servers.")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Each figure of the benchmark against its goal</title>
%[3]s
<rect width="%[1]d" height="%[2]d" rx="6" class="back"/>
<text x="12" y="22">Each figure as a share of its goal. Shorter is better; bars are cut off at twice the goal.</text>
<text x="%[4]d" y="46" text-anchor="middle">goal</text>
%[5]s</svg>
`, chartWidth, y+lineHeight+8, chartStyle, goalX, body.String())
}
