package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

var (
	firstSeed     = flag.Uint64("seed", 1, "the seed of the first sequence; the others count up from it")
	sequenceCount = flag.Uint64("sequences", 8, "how many sequences to generate")
	stepCount     = flag.Int("steps", 8, "how many commits a sequence has")
)

// batchSize is how many sequences share an installation of Pushboat, and its commits.
const batchSize = 20

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestPushboatDeploysGeneratedChartsAsHelmDoes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	accepts := func(o object, strict bool) bool { return r.unused.accepts(t.Context(), o, strict) }
	compared, ended, seen := 0, 0, map[string]int{}
	for first, end := *firstSeed, *firstSeed+*sequenceCount; first < end; first += batchSize {
		t.Run(fmt.Sprint("from seed ", first), func(t *testing.T) {
			var sequences []sequence
			for seed := first; seed < min(first+batchSize, end); seed++ {
				sequences = append(sequences, generate(seed, *stepCount, accepts))
			}
			for i, trial := range r.run(t, sequences) {
				if trial.faults != nil {
					t.Errorf("%s\nTo replay it: make differential SEED=%d SEQUENCES=1 STEPS=%d", trial.report(trial.name), first+uint64(i), *stepCount)
				}
				compared += trial.compared
				if trial.ended {
					ended++
				}
				for _, name := range trial.departures {
					seen[name]++
				}
			}
		})
	}
	t.Logf("compared %d steps of %d sequences, of which %d ended early", compared, *sequenceCount, ended)
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%5d times: %s", seen[name], name)
	}
}
