package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
)

// HelmOutputFile is the name by which a kustomization knows the output of the
// bundle's chart.
const HelmOutputFile = "fleet-manifests.yaml"

// Kustomization is all that Kustomize needs for one build.
type Kustomization struct {
	// Files are those that the build reads, with their YAML cleaned.
	Files Files
	// SetsSchema reports whether any kustomization has the openapi field.
	SetsSchema bool
}

// LoadKustomization follows the references of the kustomization in dir. It
// refuses any that is remote or not among files, so the result is safe to
// build: Kustomize fetches URLs and runs git whatever file system it is given.
// Remote references must have been replaced by then; see Localize.
func LoadKustomization(files Files, dir string) (Kustomization, error) {
	w := newKustomizeWalk(fileSource{files, files.Dirs()}, dir, false)
	w.onRemote = func(*referrer, Remote) (string, error) {
		return "", errors.New("the remote reference has not been downloaded")
	}
	if err := w.run(dir); err != nil {
		return Kustomization{}, err
	}
	return w.result, nil
}

// source is what a kustomization's references are read from.
type source interface {
	readFile(name string) ([]byte, error)
	isDir(name string) (bool, error)
}

type fileSource struct {
	files Files
	dirs  map[string]bool
}

func (s fileSource) readFile(name string) ([]byte, error) {
	if data, ok := s.files[name]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

func (s fileSource) isDir(name string) (bool, error) { return s.dirs[name], nil }

// add puts files, given by their paths from dir, into the source.
func (s fileSource) add(dir string, files Files) {
	for name, data := range files {
		name = path.Join(dir, name)
		s.files[name] = data
		for parent := path.Dir(name); !s.dirs[parent]; parent = path.Dir(parent) {
			s.dirs[parent] = true
		}
	}
}

type kustomizeWalk struct {
	source
	// meter, if set, counts what parsing takes.
	meter   *memory.Meter
	values  manifest.Tally
	factory *resource.Factory
	// generated is a file that will exist by the time of the build.
	generated string
	visited   map[string]bool
	result    Kustomization
	// onRemote returns the local reference that replaces a remote one, or "" to pass over it.
	onRemote func(from *referrer, r Remote) (string, error)
	// rewritten holds the new text of each file in which a reference was replaced.
	rewritten Files
}

func newKustomizeWalk(s source, dir string, afterHelm bool) *kustomizeWalk {
	w := &kustomizeWalk{
		source:    s,
		factory:   provider.NewDefaultDepProvider().GetResourceFactory(),
		visited:   map[string]bool{},
		result:    Kustomization{Files: Files{}},
		rewritten: Files{},
	}
	if afterHelm {
		w.generated = path.Join(dir, HelmOutputFile)
	}
	return w
}

// run walks from the kustomization in dir. The error is a Problem.
func (w *kustomizeWalk) run(dir string) (err error) {
	file := path.Join(dir, KustomizationFile)
	defer func() {
		// A panic in Kustomize's parser must break this bundle only.
		if reason := recover(); reason != nil {
			err = Problem{File: file, Message: fmt.Sprintf("cannot read the kustomization: %v", reason)}
		}
	}()
	if err := w.kustomization(dir); err != nil {
		return manifest.AsProblem(file, err)
	}
	return nil
}

// referrer is a file that names others, by their paths from dir.
type referrer struct {
	file, dir string
	text      []byte
	// replaced counts the remote references that local ones have replaced.
	replaced int
}

// locate places err at the line that holds ref, unless it has a place already.
func (r *referrer) locate(ref string, err error) error {
	if _, located := errors.AsType[Problem](err); located || err == nil {
		return err
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fs.ErrNotExist
	}
	p := Problem{File: r.file, Message: fmt.Sprintf("%q: %v", withoutSecrets(ref), err)}
	isRef := func(word string) bool { return word == ref || strings.HasSuffix(word, "="+ref) }
	for i, line := range strings.Split(string(r.text), "\n") {
		if slices.ContainsFunc(strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\"',[]{}", c) }), isRef) {
			p.Line = i + 1
			break
		}
	}
	return p
}

// references are fields that name a file or a folder. They are pointers, so that a remote one can be replaced.
type references []*string

func referencesIn(lists ...[]string) (refs references) {
	for _, list := range lists {
		for i := range list {
			refs = append(refs, &list[i])
		}
	}
	return refs
}

// each calls follow with the path of every reference.
func (w *kustomizeWalk) each(from *referrer, refs references, use Use, follow func(name string) error) error {
	for _, ref := range refs {
		written := *ref
		name, err := w.resolve(from, ref, use)
		if name != "" {
			err = follow(name)
		}
		if err != nil {
			return from.locate(written, err)
		}
	}
	return nil
}

// resolve returns the path that a reference names, or "" if there is nothing to follow.
func (w *kustomizeWalk) resolve(from *referrer, ref *string, use Use) (string, error) {
	if remote.MatchString(*ref) {
		r, err := parseRemote(*ref, use)
		if err != nil {
			return "", err
		}
		local, err := w.onRemote(from, r)
		if local == "" || err != nil {
			return "", err
		}
		*ref = local
		from.replaced++
	}
	if *ref == "" {
		return "", nil
	}
	name, err := Join(from.dir, *ref)
	if err != nil {
		return "", errLeavesRepository
	}
	return name, nil
}

// save notes a kustomization's new text, if any of its references were replaced.
func (w *kustomizeWalk) save(from *referrer, k types.Kustomization) (err error) {
	if from.replaced > 0 {
		w.rewritten[from.file], err = yaml.Marshal(k)
	}
	return err
}

// open reads the kustomization in dir with Kustomize's own parser, so that the
// two cannot disagree on what it names.
func (w *kustomizeWalk) open(dir string) (from *referrer, k types.Kustomization, err error) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		file := path.Join(dir, base)
		text, err := w.readYAML(file)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return from, k, err
		case from != nil:
			return from, k, Problem{File: file, Message: "the folder also has a " + path.Base(from.file)}
		}
		from = &referrer{file: file, dir: dir, text: text}
	}
	if from == nil {
		return from, k, errors.New("the folder has no " + KustomizationFile)
	}
	if err := checkNotEncrypted(from.file, from.text, "a generator's envs or files"); err != nil {
		return from, k, err
	}
	if err := k.Unmarshal(from.text); err != nil {
		return from, k, Problem{File: from.file, Message: err.Error()}
	}
	k.FixKustomization()
	return from, k, nil
}

func (w *kustomizeWalk) kustomization(dir string) error {
	if w.visited[dir] {
		return nil // Kustomize reports cycles itself.
	}
	w.visited[dir] = true
	from, k, err := w.open(dir)
	if err != nil {
		return err
	}
	if len(k.HelmCharts) > 0 || len(k.HelmChartInflationGenerator) > 0 {
		return Problem{File: from.file, Message: "helmCharts is not supported; use helm.chart in fleet.yaml"}
	}
	w.result.SetsSchema = w.result.SetsSchema || len(k.OpenAPI) > 0

	if err := w.each(from, referencesIn(k.Resources), UseResource, w.resource); err != nil {
		return err
	}
	if err := w.each(from, referencesIn(k.Components), UseComponent, w.resource); err != nil {
		return err
	}
	schema := k.OpenAPI["path"]
	if err := w.follow(from, filesOfKustomization(&k, &schema)); err != nil {
		return err
	}
	if schema != "" {
		k.OpenAPI["path"] = schema
	}
	if err := w.plugins(from, referencesIn(k.Generators, k.Transformers, k.Validators)); err != nil {
		return err
	}
	return w.save(from, k)
}

// namedFiles are the references that can only be files, by how they are read.
type namedFiles struct {
	yaml, envs references
	// sources are a generator's files, each as path or key=path.
	sources references
}

// filesOfKustomization takes the schema's path apart, since a map's entry has no address.
func filesOfKustomization(k *types.Kustomization, schema *string) namedFiles {
	f := namedFiles{yaml: append(referencesIn(k.Crds, k.Configurations), schema)}
	for _, patches := range [][]types.Patch{k.Patches, k.PatchesJson6902} { //nolint:staticcheck // Repositories still use it.
		for i := range patches {
			f.yaml = append(f.yaml, &patches[i].Path)
		}
	}
	merges := k.PatchesStrategicMerge //nolint:staticcheck // Repositories still use it.
	for i := range merges {
		f.yaml = append(f.yaml, (*string)(&merges[i]))
	}
	for i := range k.Replacements {
		f.yaml = append(f.yaml, &k.Replacements[i].Path)
	}
	addGenerator := func(g types.KvPairSources) {
		f.sources = append(f.sources, referencesIn(g.FileSources)...)
		f.envs = append(f.envs, referencesIn(g.EnvSources)...)
	}
	for _, g := range k.ConfigMapGenerator {
		addGenerator(g.KvPairSources)
	}
	for _, g := range k.SecretGenerator {
		addGenerator(g.KvPairSources)
	}
	return f
}

func (w *kustomizeWalk) follow(from *referrer, f namedFiles) error {
	for _, entry := range f.sources {
		start := strings.Index(*entry, "=") + 1
		key, file := (*entry)[:start], (*entry)[start:]
		if err := w.each(from, references{&file}, UseData, w.readVerbatim); err != nil {
			return err
		}
		*entry = key + file
	}
	if err := w.each(from, f.envs, UseData, w.readEnv); err != nil {
		return err
	}
	paths := slices.DeleteFunc(f.yaml, func(entry *string) bool { return inline(*entry) })
	return w.each(from, paths, UseYAML, func(name string) error {
		_, err := w.readYAML(name)
		return err
	})
}

// inline reports whether a field that takes a path or YAML holds YAML.
func inline(entry string) bool {
	return !remote.MatchString(entry) && (strings.Contains(entry, "\n") || strings.HasPrefix(entry, "{"))
}

func (w *kustomizeWalk) resource(name string) error {
	if name == w.generated {
		return nil
	}
	switch isDir, err := w.isDir(name); {
	case err != nil:
		return err
	case isDir:
		return w.kustomization(name)
	}
	_, err := w.readYAML(name)
	return err
}

// readYAML checks a file's syntax, because Kustomize's own errors give no line.
func (w *kustomizeWalk) readYAML(name string) ([]byte, error) {
	_, isCounted := w.result.Files[name]
	data, err := w.read(name, manifest.CleanYAML)
	if err == nil {
		err = cmp.Or(manifest.CheckIntact(name, data), manifest.CheckSeparators(name, data))
	}
	if err == nil && !isCounted {
		err = w.values.Expect(name, data)
	}
	if err == nil {
		err = w.meter.Briefly(manifest.PlainParseCost(data))
	}
	if err == nil {
		_, err = manifest.Documents(name, data)
	}
	return data, err
}

// readVerbatim is for a file whose bytes end up in a ConfigMap or Secret.
func (w *kustomizeWalk) readVerbatim(name string) error {
	_, err := w.read(name, func(_ string, data []byte) ([]byte, error) { return data, nil })
	return err
}

// readEnv is for a generator's file of KEY=value lines.
func (w *kustomizeWalk) readEnv(name string) error {
	_, err := w.read(name, func(file string, data []byte) ([]byte, error) {
		text, err := manifest.DecodeText(file, data)
		if utf8.Valid(data) {
			text = data // Kustomize drops a UTF-8 mark itself, and another generator may embed the file as it is
		}
		return text, err
	})
	return err
}

// read adds a file to the result once, so that the build sees what was checked.
func (w *kustomizeWalk) read(name string, decode func(file string, data []byte) ([]byte, error)) ([]byte, error) {
	if data, ok := w.result.Files[name]; ok {
		return data, nil
	}
	data, err := w.readFile(name)
	if err != nil {
		return nil, err
	}
	if err := manifest.CheckAvailable(name, data); err != nil {
		return nil, err
	}
	data, err = decode(name, data)
	if err != nil {
		return nil, err
	}
	w.result.Files[name] = data
	return data, nil
}
