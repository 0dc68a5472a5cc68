//go:build unix

package source

import (
	"errors"
	"os"
	"syscall"
)

// claim marks a download as running for as long as its file is open, which is
// no longer than its process lives. If the file system has no locks, the worst
// outcome is a download that is swept away and tried again.
func claim(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) }

func removeUnclaimed(path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		_ = os.Remove(path)
	}
}

func renameClaimed(file *os.File, path string) error { return os.Rename(file.Name(), path) }
