package bundle

import (
	"errors"
	"io/fs"
	"path"
	"slices"
)

// sources are the charts and kustomizations that any cluster may get.
type sources struct {
	charts, archives, kustomizations []string
}

// collect gathers the bundle's folder, and what its options name elsewhere.
func (c *collector) collect() {
	c.mergeValuesFiles()
	s := c.findSources()
	c.walkFrom(folder{name: c.dir, charts: s.charts})
	visited := map[string]bool{}
	for _, dir := range s.charts {
		if !c.has(dir, ChartFile) && dir == c.dir {
			continue // It is in .fleetignore.
		}
		c.collectChart(dir, visited)
		c.checkChart(dir)
	}
	for _, name := range s.archives {
		if _, err := c.readFile(name); err != nil {
			c.fail(name, err)
		} else {
			c.checkChart(name)
		}
	}
	afterHelm := c.remote || len(s.charts)+len(s.archives) > 0
	for _, dir := range s.kustomizations {
		if c.has(dir, KustomizationFile) || dir != c.dir {
			c.collectKustomization(dir, afterHelm)
		}
	}
	if len(s.kustomizations) == 0 && c.has(c.dir, "kustomization.yml") {
		c.warnings = append(c.warnings, Problem{File: path.Join(c.dir, "kustomization.yml"),
			Message: "not built: only a file named " + KustomizationFile + " makes a Kustomize bundle"})
	}
}

func (c *collector) has(dir, base string) bool {
	_, ok := c.files[path.Join(dir, base)]
	return ok
}

func (c *collector) findSources() (s sources) {
	config := &c.options.config
	var chartVaries, dirVaries bool
	for prefix, o := range config.blocks() {
		chartVaries = chartVaries || (prefix != "" && o.Helm.Chart+o.Helm.Repo != "")
		dirVaries = dirVaries || (prefix != "" && o.Kustomize.Dir != "")
	}
	add := func(list *[]string, name string) {
		if !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
	}
	for prefix, o := range config.blocks() {
		// A customization that names no folder gets that of the top level.
		isTop := prefix == ""
		if o.Helm.Remote() || config.Helm.Repo != "" {
			c.remote = true
		} else if name, ok := c.archive(o.Helm.Chart); ok {
			add(&s.archives, name)
		} else {
			dir, found := c.locate(prefix+"helm.chart", o.Helm.Chart, ChartFile, chartVaries)
			if found && (isTop || o.Helm.Chart != "") {
				add(&s.charts, dir)
			}
		}
		dir, found := c.locate(prefix+"kustomize.dir", o.Kustomize.Dir, KustomizationFile, dirVaries)
		if found && (isTop || o.Kustomize.Dir != "") {
			add(&s.kustomizations, dir)
		}
	}
	return s
}

// archive returns the path of ref if it names a file.
func (c *collector) archive(ref string) (string, bool) {
	name, err := Join(c.dir, ref)
	if err != nil || ref == "" {
		return "", false
	}
	_, mode, err := c.resolve(name)
	return name, err == nil && mode.IsRegular()
}

// locate returns the folder that a key names, and whether it holds marker.
// It is an error to name a folder without one, since the bundle would be
// deployed as plain YAML. When the key varies by cluster, that is left to
// rendering, which sees only the clusters that get this value.
func (c *collector) locate(key, ref, marker string, varies bool) (string, bool) {
	dir, err := Join(c.dir, ref)
	if err != nil {
		c.errors = append(c.errors, c.options.problem(key, "%s: %v", key, err))
		return c.dir, false
	}
	_, _, err = c.resolve(path.Join(dir, marker))
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && dir != c.dir && varies:
		outcome := "fails"
		if marker == KustomizationFile {
			outcome = "gets the chart or plain YAML by itself, or else fails"
		}
		warning := c.options.problem(key, "%s: %q is not a folder with a %s; a cluster that gets it %s", key, ref, marker, outcome)
		c.warnings = append(c.warnings, warning)
		c.options.mistypedSource = &warning
	case missing && dir != c.dir:
		c.errors = append(c.errors, c.options.problem(key, "%s: %q is not a folder with a %s", key, ref, marker))
	case err != nil && !missing:
		c.fail(path.Join(dir, marker), err)
	}
	return dir, err == nil
}

// collectChart gathers a chart and its file:// dependencies.
func (c *collector) collectChart(dir string, visited map[string]bool) {
	if visited[dir] || c.overLimit() != nil {
		return
	}
	visited[dir] = true
	if !c.has(dir, ChartFile) {
		c.walkFrom(folder{name: dir, charts: []string{dir}})
	}
	c.obeyHelmIgnore(dir)
	c.warnOfHiddenFiles(dir)
	for _, d := range c.files.Under(dir).missingLocalDependencies() {
		from, err := d.path(dir)
		if err != nil {
			continue // checkChart reports it, and those that are not found.
		}
		if _, _, err := c.resolve(path.Join(from, ChartFile)); err == nil {
			c.collectChart(from, visited)
		}
	}
}

// checkChart notes whether a gathered chart needs downloads.
func (c *collector) checkChart(dir string) {
	if c.overLimit() != nil {
		return
	}
	chart, err := c.files.chart(dir, &Budget{Meter: c.meter})
	if err == nil {
		err = c.unpacked.checkArchives(chart.WithoutIgnored(), 0)
	}
	if err != nil {
		c.fail(dir, err)
	} else if slices.ContainsFunc(chart.missingDependencies(), chartDependency.needsNetwork) {
		c.unvendored = append(c.unvendored, dir)
	}
}

// collectKustomization gathers what a kustomization needs from the repository, and notes whether it needs downloads.
func (c *collector) collectKustomization(dir string, afterHelm bool) {
	hasRemotes := false
	w := newKustomizeWalk(c, dir, afterHelm)
	w.meter = c.meter
	w.onRemote = func(*referrer, Remote) (string, error) {
		hasRemotes = true
		return "", nil
	}
	if err := w.run(dir); err != nil {
		c.fail(dir, err)
	} else if hasRemotes {
		c.remoteKustomizations = append(c.remoteKustomizations, dir)
	}
}
