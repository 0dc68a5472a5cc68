package manifest

import "fmt"

// Limits on all the YAML of one bundle together, with aliases expanded.
const (
	MaxTotalValues = 5_000_000
	MaxTotalText   = 256 << 20
	// MaxOutputSize is for what templates or Kustomize make.
	MaxOutputSize = 128 << 20
)

// ErrOutputSize means that a rendering is past MaxOutputSize.
var ErrOutputSize = fmt.Errorf("the rendered objects are larger than the limit of %d MiB", MaxOutputSize>>20)

// Tally adds up decoded files, since many that are each within the limits for
// one can still exhaust memory.
type Tally struct {
	values, text int
	// expected is how many values the files that were given to Expect have at least.
	expected int
}

// Expect counts a file that is yet to be parsed, and fails if the total is then sure to pass a limit.
// That takes little memory and time. The error is a Problem.
func (t *Tally) Expect(file string, data []byte) error {
	if text, err := boundedYAML(file, data); err == nil { // Parsing reports the error.
		t.expected += max(leastValues(text), aliasedValues(file, text))
	}
	if err := t.Err(); err != nil {
		return AsProblem(file, err)
	}
	return nil
}

// Add counts a decoded value, and fails once the total is past a limit.
func (t *Tally) Add(value any) error {
	t.count(value)
	return t.Err()
}

// Err reports whether the total is past a limit.
func (t *Tally) Err() error {
	if max(t.values, t.expected) > MaxTotalValues || t.text > MaxTotalText {
		return fmt.Errorf("the bundle's YAML expands past the limit of %d values or %d MiB", MaxTotalValues, MaxTotalText>>20)
	}
	return nil
}

func (t *Tally) count(value any) {
	t.values++
	switch value := value.(type) {
	case string:
		t.text += len(value)
	case []any:
		for _, item := range value {
			t.count(item)
		}
	case map[string]any:
		for key, item := range value {
			t.text += len(key)
			t.count(item)
		}
	}
}
