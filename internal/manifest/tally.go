package manifest

import "fmt"

// Limits on all the YAML of one bundle together, with aliases expanded.
const (
	MaxTotalValues = 5_000_000
	MaxTotalText   = 256 << 20
)

// Tally adds up decoded files, since many that are each within the limits for
// one can still exhaust memory.
type Tally struct{ values, text int }

// Add counts a decoded value, and fails once the total is past a limit.
func (t *Tally) Add(value any) error {
	t.count(value)
	return t.Err()
}

// Err reports whether the total is past a limit.
func (t *Tally) Err() error {
	if t.values > MaxTotalValues || t.text > MaxTotalText {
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
