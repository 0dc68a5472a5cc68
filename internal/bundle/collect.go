package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pushboat/pushboat/internal/manifest"
)

// The files that decide a bundle's type.
const (
	ChartFile         = "Chart.yaml"
	KustomizationFile = "kustomization.yaml"
)

// OptionsFiles are the names of a bundle's options file, the preferred one first.
var OptionsFiles = []string{"fleet.yaml", "fleet.yml"}

// collector gathers the files of one bundle.
type collector struct {
	tree
	dir     string
	options *optionsFile

	files            Files
	errors, warnings []Problem
	size, entries    int
	values           manifest.Tally
	unpacked         Budget
	// valuesFiles are the files that the options name as such.
	valuesFiles map[string]bool
	// unreadable are the entries of a folder that the walk failed on.
	unreadable map[string]bool
	// hidden are some of the names that the walk left out for their leading dot.
	hidden []string
	// remote means that some cluster may get a downloaded chart.
	remote               bool
	unvendored           []string
	remoteKustomizations []string
}

// folder is a step of the walk.
type folder struct {
	name   string // the path by which the bundle knows it
	target string // the same with links followed
	// root is where the walk began, or the folder outside it that a link has led to. It has links followed.
	root    string
	ignore  []ignoreRule
	parents []string // the targets on the way here
	// charts are those being gathered, which need their templates, CRDs and
	// subcharts even where they are bundles of their own.
	charts []string
}

func (c *collector) fail(file string, err error) {
	if limit := c.meter.Err(); limit != nil { // Every later read fails too, and no one file is at fault.
		file, err = c.dir, limit
	}
	if p := manifest.AsProblem(file, err); !slices.Contains(c.errors, p) {
		c.errors = append(c.errors, p)
	}
}

// readFile adds a file that is named outright to the bundle.
func (c *collector) readFile(name string) ([]byte, error) {
	if data, ok := c.files[name]; ok {
		return data, nil
	}
	data, err := c.tree.readFile(name)
	if err != nil {
		return nil, err
	}
	c.entries++
	c.size += len(data)
	c.files[name] = data
	return data, c.overLimit()
}

func (c *collector) overLimit() error {
	switch {
	case c.size > MaxBundleSize:
		return Problem{File: c.dir, Message: fmt.Sprintf("the bundle is larger than the limit of %d MiB", MaxBundleSize>>20)}
	case c.entries > MaxFiles:
		return Problem{File: c.dir, Message: fmt.Sprintf("the bundle has more than the limit of %d files and folders", MaxFiles)}
	case c.meter.Err() != nil:
		return Problem{File: c.dir, Message: c.meter.Err().Error()}
	case c.values.Err() != nil:
		return Problem{File: c.dir, Message: c.values.Err().Error()}
	}
	return nil
}

func (c *collector) walkFrom(f folder) {
	target, _, err := c.resolve(f.name)
	if err != nil {
		c.fail(f.name, err)
		return
	}
	f.target, f.root = target, target
	c.walk(f)
}

func (c *collector) walk(f folder) {
	entries, err := fs.ReadDir(c.fsys, f.target)
	if err != nil {
		c.fail(f.name, fmt.Errorf("cannot read the folder: %w", cause(err)))
		return
	}
	isAnotherBundle := f.target != f.root && optionsFileIn(entries) != ""
	if isAnotherBundle && f.chart() == "" {
		return
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ignoreFile }) {
		f.ignore = slices.Concat(f.ignore, c.readIgnore(path.Join(f.name, ignoreFile)))
	}
	f.parents = append(slices.Clip(f.parents), f.target)
	for _, e := range entries {
		if err := c.visit(f, e); err != nil {
			name := path.Join(f.name, e.Name())
			c.unreadable[name] = true
			c.fail(name, err)
		}
		if err := c.overLimit(); err != nil {
			c.fail(c.dir, err)
			return
		}
	}
}

// chart returns the chart that needs the folder, if any.
func (f folder) chart() string {
	for _, chart := range f.charts {
		for _, part := range []string{"templates", "crds", "charts"} {
			if within(path.Join(chart, part), f.name) {
				return chart
			}
		}
	}
	return ""
}

func (f folder) ignores(name string, isDir bool) bool {
	return slices.ContainsFunc(f.ignore, func(r ignoreRule) bool { return r.matches(name, isDir) })
}

func (c *collector) visit(f folder, e fs.DirEntry) error {
	name := path.Join(f.name, e.Name())
	target := path.Join(f.target, e.Name())
	mode := e.Type()
	isLink := mode&fs.ModeSymlink != 0
	if f.ignores(e.Name(), e.IsDir() || isLink) || c.isOptions(f, name) || c.isValuesFile(name) {
		return nil
	}
	if e.Name()[0] == '.' {
		c.noteHidden(name)
		return nil
	}
	c.entries++
	if isLink {
		var err error
		if target, mode, err = c.resolve(target); err != nil {
			return fmt.Errorf("symbolic link: %w", err)
		}
		if !within(f.root, target) {
			f.root = target
		}
	}
	if mode.IsDir() {
		if slices.Contains(f.parents, target) {
			return errors.New("symbolic links form a loop")
		}
		f.name, f.target = name, target
		c.walk(f)
		return nil
	}
	data, err := c.readResolved(target, mode)
	if err != nil {
		return err
	}
	c.size += len(data)
	c.files[name] = data
	return nil
}

// isOptions reports whether a file configures this or another bundle. Under a
// chart's templates, a fleet.yaml may just as well be a template.
func (c *collector) isOptions(f folder, name string) bool {
	if slices.Contains(OptionsFiles, path.Base(name)) {
		rel, _ := relative(f.chart(), name)
		return f.chart() == "" || !strings.Contains("/"+rel, "/templates/")
	}
	return name == c.options.file
}

func (c *collector) readIgnore(file string) []ignoreRule {
	data, err := c.tree.readFile(file)
	if err != nil {
		c.fail(file, err)
		return nil
	}
	rules, warnings, err := parseIgnore(file, data)
	if err != nil {
		c.fail(file, err)
	}
	c.warnings = append(c.warnings, warnings...)
	return rules
}
