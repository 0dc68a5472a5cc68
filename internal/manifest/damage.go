package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
)

var (
	lfsPointer = regexp.MustCompile(`^version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n`)
	conflict   = regexp.MustCompile(`(?ms)^<{7}( [^\n]*)?$.*^>{7}( |$)`)
	markup     = regexp.MustCompile(`^\s*<[!?a-zA-Z]`)
	statusLine = regexp.MustCompile(`^\s*[45]\d\d:? [A-Z][A-Za-z ]*\s*$`)
	httpError  = regexp.MustCompile(`(?i)not found|forbidden|unauthorized|bad credentials|rate limit|bad gateway|internal server error|unavailable`)
)

// CheckAvailable fails for a file whose content is not in git, or is encrypted there. The error is a Problem.
func CheckAvailable(file string, data []byte) error {
	switch {
	case lfsPointer.Match(data):
		return Problem{File: file, Message: "the file is a Git LFS pointer, and LFS is not supported; commit the file itself"}
	case bytes.HasPrefix(data, []byte("\x00GITCRYPT")):
		return Problem{File: file, Message: "the file is encrypted with git-crypt, which is not supported"}
	}
	return nil
}

// CheckIntact fails for a file that is not text, and for what a tool or a failed download
// leaves in place of a YAML file. Some of that is valid YAML, and would read as a file that sets nothing.
func CheckIntact(file string, data []byte) error {
	if err := CheckAvailable(file, data); err != nil {
		return err
	}
	text, err := Text(file, data)
	switch {
	case err != nil:
		return err
	case bytes.Contains(text, []byte("<<<<<<<")) && conflict.Match(text):
		before := text[:conflict.FindIndex(text)[0]]
		return Problem{File: file, Line: 1 + bytes.Count(before, []byte("\n")), Message: "the file has a merge conflict's markers"}
	case markup.Match(text):
		return Problem{File: file, Message: "the file is HTML or XML, such as a web server's error page"}
	case statusLine.Match(text), isJSONError(text):
		return Problem{File: file, Message: "the file is a web server's error message"}
	}
	return nil
}

var errorKeys = []string{"message", "error", "errors", "error_description", "status", "code", "detail", "documentation_url"}

func isJSONError(data []byte) bool {
	var fields map[string]json.RawMessage
	if len(data) > 4096 || json.Unmarshal(data, &fields) != nil {
		return false
	}
	for key := range fields {
		if !slices.Contains(errorKeys, key) {
			return false
		}
	}
	return httpError.Match(data)
}

// Skipped is a file that is not empty, and holds no objects.
type Skipped struct {
	File string `json:"file"`
	// Damaged means that it looks like no file that a person would keep beside manifests.
	Damaged bool `json:"damaged,omitempty"`
}

// Skip describes a file in which Parse found no objects. It returns nothing for
// an empty one, or one of comments, which is a way to drop objects.
func Skip(file string, data []byte) []Skipped {
	docs, _ := readDocuments(file, data) // Parse has read them
	docs = slices.DeleteFunc(docs, func(d document) bool { return d.isEmpty() || d.resemblesObject() })
	if len(docs) == 0 {
		return nil
	}
	damaged := CheckIntact(file, data) != nil || slices.ContainsFunc(docs, document.isDamaged)
	return []Skipped{{File: file, Damaged: damaged}}
}

func (d document) isEmpty() bool {
	fields, isMap := d.value.(map[string]any)
	items, isList := d.value.([]any)
	return (isMap || isList) && len(fields)+len(items) == 0
}

// isDamaged reports whether the document is bare text, or what is left of an object.
func (d document) isDamaged() bool {
	switch value := d.value.(type) {
	case []any:
		return false
	case map[string]any:
		return value["metadata"] != nil || (value["apiVersion"] != nil && len(value) == 1)
	}
	return true
}
