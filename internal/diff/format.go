package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/model"
)

// section is a part of a preview as people read it. Only its title is Pushboat's own text.
type section struct {
	title  string
	blocks []block
}

// block is what there is to say of one group. Each of its lines is printable.
type block struct {
	heading string
	entries []entry
}

type entry struct {
	line string
	diff []string
}

func entriesOf(prefix string, texts []string) []entry {
	var entries []entry
	for _, text := range texts {
		entries = append(entries, entry{line: prefix + model.Printable(text)})
	}
	return entries
}

func (o Object) entry() entry {
	e := entry{line: fmt.Sprintf("%-8s %s", o.Action, o.Ref)}
	if o.Note != "" {
		e.line += " (" + o.Note + ")"
	}
	e.line = model.Printable(e.line)
	for line := range strings.Lines(o.Diff) {
		e.diff = append(e.diff, model.Printable(strings.TrimSuffix(line, "\n")))
	}
	return e
}

func (g Group) heading() string {
	const shown = 20
	var names []string
	for _, cluster := range g.Clusters {
		if namespace := g.Namespaces[cluster]; namespace != "" {
			cluster += " (namespace " + namespace + ")"
		}
		names = append(names, cluster)
	}
	step := map[Step]string{Install: ", new,", Uninstall: ", uninstalled,", Leave: ", left as it is,"}[g.Step]
	if g.NeedsApproval {
		step = ", uninstalled once approved,"
	}
	return model.Printable(fmt.Sprintf("bundle %s%s on %s: %s", g.Bundle, step, model.Plural(len(names), "cluster"), model.JoinFirst(names, shown, ", ")))
}

// sections puts deletions first, then errors, then all other changes.
func (r Result) sections() []section {
	deletions, errors, changes, warnings := section{title: "Deletions"}, section{title: "Errors"}, section{title: "Changes"}, section{title: "Warnings"}
	add := func(s *section, heading string, entries []entry) {
		if len(entries) > 0 {
			s.blocks = append(s.blocks, block{heading, entries})
		}
	}
	general := entriesOf("", r.Errors)
	for _, c := range r.Clusters {
		if c.Error != "" {
			general = append(general, entry{line: model.Printable(fmt.Sprintf("cluster %s (%s): %s", c.Name, c.Outcome, c.Error))})
		}
	}
	add(&errors, "", general)
	for _, g := range r.Groups {
		var dropped, rest []entry
		for _, o := range g.Objects {
			if o.Action.drops() || g.Step == Uninstall {
				dropped = append(dropped, o.entry())
			} else {
				rest = append(rest, o.entry())
			}
		}
		if g.Step == Uninstall && len(dropped) == 0 {
			dropped = []entry{{line: "none of its objects is left"}}
		}
		failures, notes := entriesOf("", g.Errors), entriesOf("note: ", g.Notes)
		switch {
		case len(dropped) > 0:
			dropped = append(notes, dropped...)
		case len(rest) > 0:
			rest = append(notes, rest...)
		case len(failures) > 0:
			failures = append(failures, notes...)
		default:
			add(&warnings, g.heading(), notes)
		}
		add(&deletions, g.heading(), dropped)
		add(&errors, g.heading(), failures)
		add(&changes, g.heading(), rest)
	}
	add(&warnings, "", entriesOf("", r.Warnings))
	return slices.DeleteFunc([]section{deletions, errors, changes, warnings}, func(s section) bool { return len(s.blocks) == 0 })
}

func (r Result) subject() string {
	at := cmp.Or(r.Ref, "a local checkout")
	if r.Commit != "" && r.Commit != r.Ref {
		at += " (" + model.Short(r.Commit) + ")"
	}
	return model.Printable(fmt.Sprintf("%s/%s at %s", r.Namespace, r.Name, at))
}

// totals quotes nothing from a repository or a cluster, so Markdown needs no fence for it.
func (r Result) totals() string {
	words := map[Action]string{
		Delete: "to delete", Replace: "to replace", Keep: "dropped but kept", Adopt: "to adopt", Create: "to create", Update: "to update", Hook: "to run as hooks",
	}
	var objects, clusters []string
	for _, action := range actions {
		if n := r.Summary[action]; n > 0 && words[action] != "" {
			objects = append(objects, fmt.Sprintf("%d %s", n, words[action]))
		}
	}
	outcomes := map[Outcome]int{}
	for _, c := range r.Clusters {
		outcomes[c.Outcome]++
	}
	for _, outcome := range []Outcome{Changed, Failed, Unreachable, Unchanged} {
		if n := outcomes[outcome]; n > 0 {
			clusters = append(clusters, fmt.Sprintf("%d %s", n, strings.ToLower(string(outcome))))
		}
	}
	sentences := []string{map[Outcome]string{Unchanged: "No changes.", Failed: "There are errors."}[r.Outcome]}
	if len(objects) > 0 {
		sentences = append(sentences, "Objects: "+strings.Join(objects, ", ")+".")
	}
	if len(clusters) > 0 {
		sentences = append(sentences, "Clusters: "+strings.Join(clusters, ", ")+".")
	}
	if r.Truncated {
		sentences = append(sentences, "Long diffs are cut short.")
	}
	return strings.TrimSpace(strings.Join(sentences, " "))
}

// Text formats a preview for a terminal.
func (r Result) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Preview of %s\n", r.subject())
	for _, s := range r.sections() {
		fmt.Fprintf(&out, "\n%s\n", strings.ToUpper(s.title))
		for _, b := range s.blocks {
			out.WriteString("\n")
			if b.heading != "" {
				out.WriteString(b.heading + "\n")
			}
			for _, e := range b.entries {
				out.WriteString("  " + e.line + "\n")
				for _, line := range e.diff {
					out.WriteString("    " + line + "\n")
				}
			}
		}
	}
	fmt.Fprintf(&out, "\n%s\n", r.totals())
	return out.String()
}
