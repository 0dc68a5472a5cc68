package bundle

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/internal/manifest"
)

// fileFields are the fields in which Kustomize's built-in plugins name files.
type fileFields struct {
	Path           string   `json:"path"`
	TargetFilePath string   `json:"targetFilePath"`
	Paths          []string `json:"paths"`
	Files          []string `json:"files"`
	Envs           []string `json:"envs"`
	Env            string   `json:"env"`
	Replacements   []struct {
		Path string `json:"path"`
	} `json:"replacements"`
}

func (f *fileFields) addSources(generator types.KvPairSources) {
	f.Files = append(f.Files, generator.FileSources...)
	f.Envs = append(f.Envs, generator.EnvSources...)
}

func (w *kustomizeWalk) follow(from referrer, f fileFields) error {
	paths := slices.Concat(f.Paths, []string{f.Path, f.TargetFilePath})
	for _, r := range f.Replacements {
		paths = append(paths, r.Path)
	}
	paths = slices.DeleteFunc(paths, inline)
	var verbatim []string
	for _, entry := range f.Files {
		if _, file, keyed := strings.Cut(entry, "="); keyed {
			entry = file
		}
		verbatim = append(verbatim, entry)
	}
	if err := from.each(verbatim, w.readVerbatim); err != nil {
		return err
	}
	if err := from.each(slices.Concat(f.Envs, []string{f.Env}), w.readEnv); err != nil {
		return err
	}
	return from.each(paths, func(name string) error {
		_, err := w.readYAML(name)
		return err
	})
}

// inline reports whether a field that takes a path or YAML holds YAML.
func inline(entry string) bool {
	return !remote.MatchString(entry) && (strings.Contains(entry, "\n") || strings.HasPrefix(entry, "{"))
}

// plugins follows the files that generators and transformers name. Wherever a
// plugin's configuration lies, its paths start at from's folder.
func (w *kustomizeWalk) plugins(from referrer, entries []string) error {
	configs := Files{}
	for _, entry := range entries {
		if _, err := manifest.Documents("", []byte(entry)); err != nil {
			return Problem{File: from.file, Message: "in a generator or transformer: " + err.Error()}
		}
		// This is Kustomize's own test for a configuration written in place.
		_, err := resmap.NewFactory(w.factory).NewResMapFromBytes([]byte(entry))
		switch {
		case err == nil:
			err = w.plugin(from, []byte(entry))
		case !inline(entry):
			err = w.gatherConfigs(from, []string{entry}, configs)
		}
		if err != nil {
			return manifest.AsProblem(from.file, err)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(configs)) {
		if err := w.plugin(referrer{file: file, dir: from.dir, text: configs[file]}, configs[file]); err != nil {
			return err
		}
	}
	return nil
}

func (w *kustomizeWalk) gatherConfigs(from referrer, refs []string, configs Files) error {
	return from.each(refs, func(name string) error {
		if _, seen := configs[name]; seen {
			return nil
		}
		isDir, err := w.isDir(name)
		if err != nil {
			return err
		}
		if !isDir {
			configs[name], err = w.readYAML(name)
			return err
		}
		configs[name] = nil
		inner, k, err := w.open(name)
		if err != nil {
			return err
		}
		// A patch could write a URL into a configuration after this check.
		rest := k
		rest.TypeMeta = types.TypeMeta{}
		rest.MetaData = nil
		rest.Resources = nil
		if text, err := yaml.Marshal(rest); err != nil || !bytes.Equal(text, []byte("{}\n")) {
			return Problem{File: inner.file, Message: "a kustomization of generators or transformers may only list resources"}
		}
		return w.gatherConfigs(inner, k.Resources, configs)
	})
}

func (w *kustomizeWalk) plugin(from referrer, text []byte) error {
	configs, err := w.factory.SliceFromBytes(text)
	if err != nil {
		return Problem{File: from.file, Message: err.Error()}
	}
	for _, config := range configs {
		if config.GetApiVersion() != konfig.BuiltinPluginApiVersion || config.GetKind() == "HelmChartInflationGenerator" {
			return Problem{File: from.file, Message: fmt.Sprintf("%s runs a program, and Kustomize plugins are not supported", config.GetKind())}
		}
		var fields fileFields
		text, err := config.AsYAML()
		if err == nil {
			err = yaml.Unmarshal(text, &fields)
		}
		if err != nil {
			return Problem{File: from.file, Message: err.Error()}
		}
		if err := w.follow(from, fields); err != nil {
			return err
		}
	}
	return nil
}
