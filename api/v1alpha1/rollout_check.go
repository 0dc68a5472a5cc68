package v1alpha1

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Empty reports whether s is nil or sets nothing.
func (s *RolloutStrategy) Empty() bool {
	return s == nil || reflect.ValueOf(s).Elem().IsZero()
}

// Scale returns the number that value stands for among total, and whether it is
// a whole number or a percentage. A percentage rounds down, to no less than 1.
func Scale(value intstr.IntOrString, total int) (int, bool) {
	text, percent := strings.CutSuffix(strings.TrimSpace(value.String()), "%")
	if !percent {
		n, err := strconv.Atoi(text)
		return n, err == nil
	}
	share, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(share) || share < 0 || share > 100 {
		return 0, false
	}
	return max(int(share*float64(total)/100), 1), true
}

// Check calls fault for each key that makes the strategy impossible. It leaves selectors to the caller.
func (s *RolloutStrategy) Check(fault func(key, problem string)) {
	amount := func(key string, value *intstr.IntOrString, least int) {
		if value == nil {
			return
		}
		if n, ok := Scale(*value, 1); !ok {
			fault(key, fmt.Sprintf("%q must be a whole number, or a percentage from 0%% to 100%%", value.String()))
		} else if n < least {
			fault(key, "must not be negative")
		}
	}
	duration := func(key, text string) {
		if d, err := time.ParseDuration(text); text != "" && (err != nil || d < 0) {
			fault(key, fmt.Sprintf("%q must be a duration with a unit, such as 30s or 10m", text))
		}
	}
	amount("maxUnavailable", s.MaxUnavailable, 0)
	amount("maxUnavailablePartitions", s.MaxUnavailablePartitions, 0)
	amount("autoPartitionSize", s.AutoPartitionSize, math.MinInt) // 0 or less turns them off
	if s.MaxNew != nil && *s.MaxNew < 1 {
		fault("maxNew", "must be at least 1, or nothing would ever be installed")
	}
	duration("soak", s.Soak)
	duration("progressDeadline", s.ProgressDeadline)
	for i, p := range s.Partitions {
		amount(fmt.Sprintf("partitions[%d].maxUnavailable", i), p.MaxUnavailable, 0)
		duration(fmt.Sprintf("partitions[%d].soak", i), p.Soak)
	}
}
