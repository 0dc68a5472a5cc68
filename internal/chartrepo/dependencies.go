package chartrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
)

// folder is a chart within a tree of files, where its file:// dependencies are too.
type folder struct {
	tree bundle.Files
	dir  string
	// packaged charts were vetted by `helm package`, down to their subcharts.
	packaged bool
}

type metadata struct {
	Name         string       `yaml:"name"`
	Version      string       `yaml:"version"`
	Dependencies []dependency `yaml:"dependencies"`
}

type dependency struct {
	Name       string `yaml:"name"`
	Version    string `yaml:"version"`
	Repository string `yaml:"repository"`
}

// read decodes whichever of the named files exist, the later over the earlier.
func (f folder) read(names ...string) (metadata, error) {
	var meta metadata
	for _, name := range names {
		name = path.Join(f.dir, name)
		text, err := manifest.CleanYAML(name, f.tree[name])
		if err := cmp.Or(err, bundle.CheckMetadataSize(name, text)); err != nil {
			return metadata{}, err
		}
		if err := yaml.Unmarshal(text, &meta); err != nil {
			return metadata{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	return meta, nil
}

func (f folder) metadata() (metadata, error) {
	name := path.Join(f.dir, bundle.ChartFile)
	if _, ok := f.tree[name]; !ok {
		return metadata{}, fmt.Errorf("there is no %s", name)
	}
	meta, err := f.read(bundle.ChartFile, "requirements.yaml")
	if err == nil && (meta.Name == "" || meta.Version == "") {
		err = fmt.Errorf("%s must give a name and a version", name)
	}
	return meta, err
}

// assembly gathers a chart and its dependencies.
type assembly struct {
	*call
	files            bundle.Files
	skipDependencies bool
	budget           *bundle.Budget
	added            int
}

// add copies a chart to prefix, and completes it.
func (a *assembly) add(ctx context.Context, chart folder, prefix string, depth int) error {
	for name, data := range chart.tree.Under(path.Clean(chart.dir)) {
		if err := a.budget.Spend(int64(len(data))); err != nil {
			return err
		}
		a.files[prefix+name] = data
	}
	if a.skipDependencies {
		return nil
	}
	return a.complete(ctx, chart, prefix, depth)
}

// complete adds the dependencies that the chart at prefix lacks. As in Helm, a
// subchart with the right name satisfies a dependency.
func (a *assembly) complete(ctx context.Context, chart folder, prefix string, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("dependencies are nested past the limit of %d levels: look for a chart that depends on itself", MaxDepth)
	}
	meta, err := chart.metadata()
	if err != nil || chart.packaged && len(meta.Dependencies) == 0 {
		return err
	}
	vendored, err := a.subcharts(ctx, chart, prefix, depth)
	if err != nil {
		return err
	}
	placed := map[string]bool{}
	for i, dep := range meta.Dependencies {
		// Helm insists only on the top chart's dependencies.
		if vendored[dep.Name] || depth > 0 && dep.Repository == "" {
			continue
		}
		dep.Version, err = a.locked(chart, i, dep)
		if err == nil {
			err = a.addDependency(ctx, chart, dep, prefix, depth, placed)
		}
		if err != nil {
			return fmt.Errorf("dependency %s of %s: %w", dep.Name, meta.Name, err)
		}
	}
	return nil
}

// subcharts returns the names of those in charts/, having completed the ones
// that are source folders.
func (a *assembly) subcharts(ctx context.Context, chart folder, prefix string, depth int) (map[string]bool, error) {
	names := map[string]bool{}
	dir := path.Join(chart.dir, "charts")
	files := chart.tree.Under(dir)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, rest, _ := strings.Cut(name, "/")
		sub := folder{tree: chart.tree, dir: path.Join(dir, entry), packaged: chart.packaged}
		var err error
		switch {
		case strings.IndexAny(entry, "_.") == 0:
			continue
		case rest == "" && path.Ext(entry) == ".tgz":
			sub, err = a.openVendored(files[name])
		case rest != bundle.ChartFile:
			continue
		case !chart.packaged:
			err = a.complete(ctx, sub, prefix+"charts/"+entry+"/", depth+1)
		}
		var meta metadata
		if err == nil {
			meta, err = sub.metadata()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path.Join(dir, entry), err)
		}
		names[meta.Name] = true
	}
	return names, nil
}

// openVendored counts an archive in charts/ at its unpacked size.
func (a *assembly) openVendored(data []byte) (folder, error) {
	sub, err := a.openArchive(data, "")
	for _, content := range sub.tree {
		if err := a.budget.Spend(int64(len(content))); err != nil {
			return folder{}, err
		}
	}
	return sub, err
}

// locked returns the version in Chart.lock for the i'th dependency. If the
// lock is behind Chart.yaml, it warns and returns the constraint.
func (a *assembly) locked(chart folder, i int, dep dependency) (string, error) {
	lock, err := chart.read("requirements.lock", "Chart.lock")
	if err != nil || len(lock.Dependencies) == 0 || strings.HasPrefix(dep.Repository, "file://") {
		return dep.Version, err
	}
	// Only its position tells apart a chart that is listed twice, under aliases.
	for _, entry := range slices.Concat(lock.Dependencies[min(i, len(lock.Dependencies)):], lock.Dependencies) {
		sameRepo := strings.TrimRight(entry.Repository, "/") == strings.TrimRight(dep.Repository, "/")
		if entry.Name == dep.Name && sameRepo && allows(dep.Version, entry.Version) {
			return entry.Version, nil
		}
	}
	a.warn(fmt.Sprintf("the lock file in %s is out of date for the dependency %s, so Chart.yaml decides: run `helm dependency update`", chart.dir, dep.Name))
	return dep.Version, nil
}

func (a *assembly) addDependency(ctx context.Context, parent folder, dep dependency, prefix string, depth int, placed map[string]bool) error {
	a.added++
	if a.added > MaxDependencies {
		return fmt.Errorf("the chart is over the limit of %d dependencies", MaxDependencies)
	}
	chart, err := a.locate(ctx, parent, dep)
	if err != nil {
		return err
	}
	meta, err := chart.metadata()
	if err != nil {
		return err
	}
	// Helm would silently leave out a subchart with another name or version.
	if meta.Name != dep.Name || !allows(dep.Version, meta.Version) {
		return fmt.Errorf("its repository holds %s %s, not %s %s", meta.Name, meta.Version, dep.Name, dep.Version)
	}
	entry := meta.Name + "-" + meta.Version
	if strings.ContainsAny(entry, `/\`) || strings.IndexAny(entry, "_.") == 0 {
		return fmt.Errorf("%q is not a valid name and version", entry)
	}
	if placed[entry] {
		return nil
	}
	placed[entry] = true
	return a.add(ctx, chart, prefix+"charts/"+entry+"/", depth+1)
}

func (a *assembly) locate(ctx context.Context, parent folder, dep dependency) (folder, error) {
	repo := strings.TrimSpace(dep.Repository)
	switch {
	case dep.Name == "":
		return folder{}, errors.New("it has no name")
	case repo == "":
		return folder{}, errors.New("it has no repository, and is not in charts/")
	case strings.HasPrefix(repo, "@"), strings.HasPrefix(repo, "alias:"):
		return folder{}, fmt.Errorf("its repository %s is a name from `helm repo add`: give the URL instead", repo)
	case strings.HasPrefix(repo, "file://"):
		dir, err := bundle.Join(parent.dir, strings.TrimPrefix(repo, "file://"))
		return folder{tree: parent.tree, dir: dir}, err
	case isOCI(repo):
		repo = strings.TrimRight(repo, "/") + "/" + dep.Name
	}
	return a.download(ctx, bundle.ChartRef{Repo: repo, Chart: dep.Name, Version: dep.Version})
}
