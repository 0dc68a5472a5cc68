package source

import "os"

// claim has nothing to do: Windows refuses to remove a file that is open.
func claim(*os.File) {}

func removeUnclaimed(path string) { _ = os.Remove(path) }

func renameClaimed(file *os.File, path string) error {
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
