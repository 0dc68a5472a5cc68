package testenv

import "path/filepath"

// Installation is Pushboat's programs, in a folder outside the checkout.
type Installation struct {
	Dir                        string
	Receiver, Worker, Pushboat string
}

var sharedBinaries shared[Installation]

// Binaries builds ./cmd/... In a package that uses [Main], it does so only once.
func Binaries(t TB) *Installation {
	t.Helper()
	if packageScope == nil {
		return install(t)
	}
	return sharedBinaries.get(t, install)
}

func install(t TB) *Installation {
	t.Helper()
	dir := t.TempDir()
	// Leaving out DWARF shortens linking, and reuses the compiled packages.
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", dir + "/", "./cmd/..."}
	_, err := output(Command{Path: Program(t, "go"), Args: args, Dir: Root(t)})
	must(t, err, "go build ./cmd/...")
	return &Installation{
		Dir:      dir,
		Receiver: filepath.Join(dir, "receiver"),
		Worker:   filepath.Join(dir, "worker"),
		Pushboat: filepath.Join(dir, "pushboat"),
	}
}
