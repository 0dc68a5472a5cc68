package helm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/release"

	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/model"
)

// This file compares the inputs that Helm stores with a revision, its chart and its values, with git's.
// A difference is worded for users, with the release as "it". It names keys and files, and never a value.

// shownDifferences bounds how many keys, files or objects a message names.
const shownDifferences = 3

// inputDifference returns the first of a revision's stored inputs that is not as want has it, or "".
func inputDifference(stored *release.Release, want Revision) (string, error) {
	if want.Origin == NoChart {
		return "", nil
	}
	c, err := templating.LoadChart(want.Chart)
	if err != nil {
		return "", err
	}
	difference := cmp.Or(metadataDifference(stored.Chart, c), valuesDifference(stored.Config, want.Values), filesDifference(stored.Chart, c))
	if difference != "" {
		return difference, nil
	}
	declared := declaredDependencies(c)

	// Helm stores a chart after it has processed the dependencies, which drops the disabled ones and merges
	// the others' defaults into the chart's. Fleet does that twice, for a dry run first, and Pushboat not at all.
	var differences []string
	for range 3 {
		differences = append(differences, cmp.Or(dependenciesDifference(stored.Chart, c), defaultsDifference(stored, c)))
		if err := chartutil.ProcessDependenciesWithMerge(c, copyOf(want.Values)); err != nil {
			return "", err
		}
	}
	if !slices.Contains(differences, "") {
		return slices.MinFunc(differences[1:], func(a, b string) int { return len(a) - len(b) }), nil
	}
	return lockDifference(stored.Chart, c, declared), nil
}

func metadataDifference(stored, c *chart.Chart) string {
	switch {
	case stored.Name() != c.Name():
		return fmt.Sprintf("it is of the chart %s, and git names %s", stored.Name(), c.Name())
	case stored.Metadata.Version != c.Metadata.Version:
		return fmt.Sprintf("it has version %s of the chart, and git gives %s", stored.Metadata.Version, c.Metadata.Version)
	}
	if keys := differingKeys(ownMetadata(stored), ownMetadata(c)); keys != "" {
		return "its Chart.yaml differs from git's under " + keys
	}
	return ""
}

// ownMetadata is Chart.yaml, less the dependencies and the marks that Fleet and Pushboat add.
func ownMetadata(c *chart.Chart) map[string]any {
	metadata := *c.Metadata
	metadata.Dependencies = nil
	metadata.Annotations = maps.Clone(metadata.Annotations)
	maps.DeleteFunc(metadata.Annotations, func(key, _ string) bool {
		return strings.HasPrefix(key, fleetPrefix) || strings.HasPrefix(key, ownPrefix)
	})
	return copyOf(metadata)
}

func valuesDifference(stored, values map[string]any) string {
	if keys := differingKeys(stored, values); keys != "" {
		return "its values differ from git's under " + keys
	}
	return ""
}

// defaultsDifference disregards the defaults that the release's values override.
// Fleet leaves values.yaml out of a chart if fleet.yaml names it in valuesFiles.
func defaultsDifference(stored *release.Release, c *chart.Chart) string {
	overridden := func(defaults map[string]any) map[string]any {
		return chartutil.MergeTables(copyOf(stored.Config), copyOf(defaults))
	}
	if keys := differingKeys(overridden(stored.Chart.Values), overridden(c.Values)); keys != "" {
		return "the default values of its chart differ from git's under " + keys
	}
	return ""
}

// filesDifference finds the files that both charts have with other contents, and the templates that git has added.
// Any other file may only have been left out, by Fleet or by .helmignore: see unmatchedFile.
func filesDifference(stored, c *chart.Chart) string {
	before, now := contentsOf(stored), contentsOf(c)
	var names []string
	for _, name := range slices.Sorted(maps.Keys(now)) {
		data, isStored := before[name]
		// Pushboat stores no templates if they are too large, and Fleet none that are hidden.
		added := !isStored && len(stored.Templates) > 0 && strings.HasPrefix(name, "templates/") && !isHidden(name)
		if added || (isStored && !bytes.Equal(data, now[name])) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		return "its chart differs from git's in " + model.JoinFirst(names, shownDifferences, ", ")
	}
	return ""
}

// unmatchedFile names a file that only one of two charts has, or returns "".
func unmatchedFile(stored, c *chart.Chart) string {
	before, now := contentsOf(stored), contentsOf(c)
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(now))
	names = slices.DeleteFunc(names, func(name string) bool {
		_, wasThere := before[name]
		_, isThere := now[name]
		return wasThere == isThere || isHidden(name)
	})
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

func isHidden(file string) bool { return strings.Contains("/"+file, "/.") }

// contentsOf returns a chart's templates and data files, by name.
func contentsOf(c *chart.Chart) map[string][]byte {
	all := map[string][]byte{}
	for _, f := range slices.Concat(c.Templates, c.Files) {
		// Each download of the dependencies rewrites the lock, and no template has a use for Fleet's options.
		if name := path.Base(f.Name); name != "requirements.lock" && name != "fleet.yaml" && name != "fleet.yml" {
			all[f.Name] = f.Data
		}
	}
	return all
}

func dependenciesDifference(stored, c *chart.Chart) string {
	// What conditions, tags and import-values do shows in the list itself, and in the default values.
	sources := func(c *chart.Chart) map[string]any {
		all := map[string]any{}
		for _, d := range c.Metadata.Dependencies {
			all[cmp.Or(d.Alias, d.Name)] = []string{d.Version, d.Repository}
		}
		return all
	}
	if names := differingKeys(sources(stored), sources(c)); names != "" {
		return "the dependencies of its chart differ from git's in " + names
	}
	return ""
}

// declaredDependencies returns a chart's dependencies by the names of their subcharts.
// Processing them would replace a name with its alias.
func declaredDependencies(c *chart.Chart) map[string]chart.Dependency {
	all := map[string]chart.Dependency{}
	for _, d := range c.Metadata.Dependencies {
		all[cmp.Or(d.Alias, d.Name)] = *d
	}
	return all
}

// lockDifference finds a range of versions that now gives another subchart.
func lockDifference(stored, c *chart.Chart, declared map[string]chart.Dependency) string {
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		sub, realName := subchart(c, name), declared[name].Name
		locked := lockedVersions(stored, realName)
		// A lock that is the same in git may be out of date in both.
		if sub == nil || len(locked) == 0 || slices.Equal(locked, lockedVersions(c, realName)) {
			continue
		}
		if !slices.ContainsFunc(locked, func(version string) bool { return chartutil.IsCompatibleRange(version, sub.Metadata.Version) }) {
			return fmt.Sprintf("it has version %s of the subchart %s, and git gives %s", locked[0], name, sub.Metadata.Version)
		}
	}
	return ""
}

func lockedVersions(c *chart.Chart, name string) (versions []string) {
	if c.Lock == nil {
		return nil
	}
	for _, d := range c.Lock.Dependencies {
		if d != nil && d.Name == name {
			versions = append(versions, d.Version)
		}
	}
	return versions
}

func subchart(c *chart.Chart, name string) *chart.Chart {
	subcharts := c.Dependencies()
	if i := slices.IndexFunc(subcharts, func(sub *chart.Chart) bool { return sub.Name() == name }); i >= 0 {
		return subcharts[i]
	}
	return nil
}

// differingKeys lists the top-level keys under which two maps differ, or returns "".
func differingKeys(a, b map[string]any) string {
	all := map[string]any{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool {
		_, inA := a[key]
		_, inB := b[key]
		return inA == inB && model.Hash(a[key]) == model.Hash(b[key])
	})
	return model.JoinFirst(keys, shownDifferences, ", ")
}

// copyOf returns a value as it is once Helm has stored it, in JSON.
func copyOf(value any) map[string]any {
	var out map[string]any
	data, _ := json.Marshal(value) // it was read from YAML or JSON
	if json.Unmarshal(data, &out) != nil || out == nil {
		return map[string]any{}
	}
	return out
}
