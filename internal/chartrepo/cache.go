package chartrepo

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// blockSize is the least that a file takes on disk.
	blockSize  = 4096
	tempPrefix = "tmp-"
	// A temporary file this old was left by a killed process.
	abandonedAfter = 10 * time.Minute
)

// cache is a folder of files that drops the least recently used. A file appears
// whole and starts with its own checksum, so processes need no lock, and one
// that is damaged or deleted is simply a miss.
type cache struct {
	dir      string
	maxBytes int64

	mu      sync.Mutex
	written int64 // since the last trim
}

func openCache(dir string, maxBytes int64) (*cache, error) {
	if dir == "" {
		home, err := os.UserCacheDir()
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(home, "pushboat")
	}
	c := &cache{dir: filepath.Join(dir, "charts-v1"), maxBytes: maxBytes}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	c.trim()
	return c, nil
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// digest identifies a list of strings.
func digest(parts ...string) string { return hashOf(fmt.Appendf(nil, "%q", parts)) }

func checksum(key string, data []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(key))
	sum.Write(data)
	return sum.Sum(nil)
}

func (c *cache) get(key string) ([]byte, bool) {
	path := filepath.Join(c.dir, key)
	raw, err := os.ReadFile(path)
	if err != nil || len(raw) < sha256.Size || !bytes.Equal(raw[:sha256.Size], checksum(key, raw[sha256.Size:])) {
		return nil, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // Failing only hastens its eviction.
	return raw[sha256.Size:], true
}

func (c *cache) put(key string, data []byte) error {
	if old, ok := c.get(key); ok && bytes.Equal(old, data) {
		return nil
	}
	return c.write(key, data, os.Rename)
}

// putIfAbsent stores data unless the key has a value, and returns the value that it then has.
func (c *cache) putIfAbsent(key string, data []byte) ([]byte, error) {
	err := c.write(key, data, func(temp, path string) error {
		if os.Link(temp, path) == nil {
			return nil
		}
		if first, ok := c.get(key); ok {
			data = first
			return nil
		}
		// The file in the way is damaged, or the file system has no hard links.
		return os.Rename(temp, path)
	})
	return data, err
}

func (c *cache) write(key string, data []byte, publish func(temp, path string) error) error {
	// Someone may have removed the folder.
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return fmt.Errorf("write to the chart cache: %w", err)
	}
	temp, err := os.CreateTemp(c.dir, tempPrefix)
	if err != nil {
		return fmt.Errorf("write to the chart cache: %w", err)
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(append(checksum(key, data), data...))
	err = errors.Join(err, temp.Close())
	if err == nil {
		err = publish(temp.Name(), filepath.Join(c.dir, key))
	}
	if err != nil {
		return fmt.Errorf("write to the chart cache: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written += onDisk(int64(sha256.Size + len(data)))
	if c.written > c.slack() {
		c.written = 0
		c.trim()
	}
	return nil
}

// slack is what trim leaves free, and so what may be written before the next.
func (c *cache) slack() int64 { return c.maxBytes / 16 }

func onDisk(size int64) int64 { return (size/blockSize + 1) * blockSize }

// trim goes by the folder itself, which other processes write to as well.
func (c *cache) trim() {
	entries, _ := os.ReadDir(c.dir) // What cannot be listed now is trimmed next time.
	var files []fs.FileInfo
	for _, entry := range entries {
		info, err := entry.Info()
		switch {
		case err != nil:
		case !strings.HasPrefix(entry.Name(), tempPrefix):
			files = append(files, info)
		case time.Since(info.ModTime()) > abandonedAfter:
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	room := c.maxBytes - c.slack()
	for _, file := range files {
		if size := onDisk(file.Size()); size <= room {
			room -= size
		} else {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}
