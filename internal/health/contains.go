package health

// Contains reports whether live has every value that want declares. It errs
// towards false: the server may have spelt an equal value differently.
func Contains(live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		if !ok {
			return live == nil && len(want) == 0
		}
		for key, value := range want {
			if !Contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, ok := live.([]any)
		if (!ok && live != nil) || len(items) != len(want) {
			return false
		}
		for i := range want {
			if !Contains(items[i], want[i]) {
				return false
			}
		}
		return true
	default:
		return live == want
	}
}
