package state

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestAStoreThatKeepsCopiesReadsAsANewOneDoes(t *testing.T) {
	ctx, rdb, random := t.Context(), testenv.Redis(t).Client(), rand.New(rand.NewPCG(1, 1))
	repo, keeping := model.Name{Namespace: "ns", Name: "shop"}, New(rdb)
	keys := []string{key(desiredKind, repo), key(observedKind, repo), stampsKey, checksKey}
	for step := range 400 {
		var tx queue.Tx
		d := model.Deployment{Repo: repo, Slot: model.Slot{Cluster: fmt.Sprint("c", random.IntN(3)), Bundle: "web"}}
		switch random.IntN(12) {
		case 0, 1, 2:
			PutDesired(&tx, d, model.Desired{Generation: int64(step)})
		case 3, 4:
			PutObserved(&tx, d, model.Observed{Generation: int64(step)})
		case 5:
			PutFound(&tx, d, model.Observed{Generation: int64(step)})
		case 6:
			DeleteDeployment(&tx, d)
		case 7:
			PutCheck(&tx, d.ClusterName(), model.Check{Endpoint: fmt.Sprint(step)})
		case 8:
			DeleteCheck(&tx, d.ClusterName())
		case 9:
			tx.Do("DEL", keys[random.IntN(len(keys))])
		}
		if err := queue.New(rdb).Commit(ctx, &tx); err != nil {
			t.Fatal(err)
		}
		if random.IntN(2) == 0 {
			continue
		}
		read := func(s *Store) []any {
			r, err := s.Repo(ctx, repo)
			checks, checksErr := s.Checks(ctx)
			if err != nil || checksErr != nil {
				t.Fatal(err, checksErr)
			}
			return []any{r.Desired, r.Observed, checks, Derive(r.Deployments, "", func() string { return fmt.Sprint(r.Desired, r.Observed) })}
		}
		if got, want := read(keeping), read(New(rdb)); !reflect.DeepEqual(got, want) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}
