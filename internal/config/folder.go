package config

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/manifest"
)

const (
	folderPoll  = 250 * time.Millisecond
	maxFileSize = 64 << 20
)

// Folder is a configuration kept in the *.yaml and *.yml files of one directory.
type Folder struct {
	Live

	dir    string
	files  map[string]file // the last good content of each file
	loaded listing
}

// file is the content of one configuration file.
type file struct {
	Objects
	places   map[string]string // "Kind namespace/name" -> "file:line"
	warnings []string
}

// listing is what can be known of the folder without reading its files.
type listing struct {
	names    []string
	stamp    string // changes whenever a file, or a kubeconfig that one names, does
	modified time.Time
	err      error
}

// OpenFolder reads dir. It refuses a folder with any fault, since there is no
// last good configuration to stand in for the faulty part.
func OpenFolder(dir string) (*Folder, error) {
	f := &Folder{dir: dir}
	if err := errors.Join(f.load(f.list())...); err != nil {
		return nil, fmt.Errorf("configuration: %w", err)
	}
	return f, nil
}

// Watch follows changes until ctx ends. A file that does not parse is reported,
// and its last good content stays in force.
func (f *Folder) Watch(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(folderPoll)
	defer ticker.Stop()
	previous := f.loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A folder that is still changing may be half-written.
		if now := f.list(); now.stamp != previous.stamp {
			previous = now
		} else if now.stamp != f.loaded.stamp {
			for _, err := range f.load(now) {
				log.Error("bad configuration; its last good version stays in force", "error", err)
			}
			log.Info("read the configuration", "gitrepos", len(f.Current().RepoNames()), "clusters", len(f.Current().clusters))
		}
	}
}

func (f *Folder) list() listing {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return listing{err: err, stamp: err.Error()}
	}
	var l listing
	var stamp strings.Builder
	note := func(path string) {
		info, err := os.Stat(path)
		if err != nil {
			fmt.Fprintln(&stamp, err)
			return
		}
		fmt.Fprintln(&stamp, path, info.Size(), info.ModTime().UnixNano(), info.Mode())
		if info.ModTime().After(l.modified) {
			l.modified = info.ModTime()
		}
	}
	note(f.dir)
	for _, entry := range entries {
		name, ext := entry.Name(), strings.ToLower(filepath.Ext(entry.Name()))
		if !entry.IsDir() && !strings.HasPrefix(name, ".") && (ext == ".yaml" || ext == ".yml") {
			l.names = append(l.names, name)
			note(filepath.Join(f.dir, name))
			for _, cluster := range f.files[name].Clusters {
				if cluster.Spec.KubeConfigFile != "" {
					note(f.kubeconfigPath(cluster))
				}
			}
		}
	}
	l.stamp = stamp.String()
	return l
}

// load publishes the folder as listed, and returns its faults.
func (f *Folder) load(l listing) []error {
	files, faults := map[string]file{}, []error{}
	for _, name := range l.names {
		content, err := readFile(filepath.Join(f.dir, name))
		if err != nil {
			faults = append(faults, err)
			content = f.files[name]
		}
		files[name] = content
	}
	whole := l.err
	if whole == nil {
		whole = findDuplicate(files)
	}
	if whole != nil {
		faults, files = append(faults, whole), f.files
	}
	f.files, f.loaded = files, l

	var all Objects
	var warnings []string
	for _, err := range faults {
		warnings = append(warnings, "configuration: "+err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := files[name]
		all.Repos = append(all.Repos, content.Repos...)
		all.Groups = append(all.Groups, content.Groups...)
		all.Secrets = append(all.Secrets, content.Secrets...)
		for _, cluster := range content.Clusters {
			all.Clusters = append(all.Clusters, f.withKubeconfig(cluster))
		}
		warnings = append(warnings, content.warnings...)
	}
	f.publish(NewSnapshot(all, l.modified, warnings))
	return faults
}

// publish keeps Modified rising with each real change, even when old files are restored.
func (f *Folder) publish(next *Snapshot) {
	switch current := f.Current(); {
	case current == nil:
	case current.Hash == next.Hash:
		next.Modified = current.Modified
	case !next.Modified.After(current.Modified):
		next.Modified = time.Now()
	}
	f.Set(next)
}

func (f *Folder) kubeconfigPath(c *Cluster) string {
	if filepath.IsAbs(c.Spec.KubeConfigFile) {
		return c.Spec.KubeConfigFile
	}
	return filepath.Join(f.dir, c.Spec.KubeConfigFile)
}

func (f *Folder) withKubeconfig(c *Cluster) *Cluster {
	if c.Spec.KubeConfigFile == "" {
		return c
	}
	k := &Kubeconfig{Path: f.kubeconfigPath(c), Context: c.Spec.KubeConfigContext, Trusted: true}
	if k.Data, k.Err = readLimited(k.Path); k.Err != nil {
		k.Err = fmt.Errorf("kubeConfigFile: %w", k.Err)
	}
	return &Cluster{Cluster: c.Cluster, File: k}
}

func readLimited(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")}
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFileSize>>20)
	}
	return os.ReadFile(path)
}

// neighbour recognises files that often share a folder with the configuration.
var neighbour = regexp.MustCompile(`(?m)^kind: *"?(Config|Kustomization)"?\s*$`)

func readFile(path string) (file, error) {
	data, err := readLimited(path)
	if err != nil {
		return file{}, err
	}
	objects, _, err := manifest.Parse(path, data)
	if err != nil {
		if neighbour.Match(data) {
			return file{}, nil
		}
		return file{}, err
	}
	content := file{places: map[string]string{}}
	for _, object := range objects {
		place := fmt.Sprintf("%s:%d", path, object.Line)
		err := content.add(object.Unstructured)
		id := object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
		switch {
		case errors.Is(err, errOtherKind):
			content.warnings = append(content.warnings, fmt.Sprintf("configuration: %s: %s %v, and is ignored", place, id, err))
		case err != nil:
			return file{}, fmt.Errorf("%s: %s: %w", place, id, err)
		case content.places[id] != "":
			return file{}, definedTwice(id, content.places[id], place)
		default:
			content.places[id] = place
		}
	}
	return content, nil
}

func findDuplicate(files map[string]file) error {
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for id, place := range files[name].places {
			if first, ok := seen[id]; ok {
				return definedTwice(id, first, place)
			}
			seen[id] = place
		}
	}
	return nil
}

func definedTwice(id, first, second string) error {
	return fmt.Errorf("%s: %s is already defined at %s", second, id, first)
}
