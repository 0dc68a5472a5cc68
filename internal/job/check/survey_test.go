package check

import (
	"os"
	"testing"

	"k8s.io/utils/clock"

	"github.com/pushboat/pushboat/internal/apply"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func TestARecordThatRedisLacksMakesAPlanDueAndQueuesNone(t *testing.T) {
	ctx, rdb := t.Context(), testenv.Redis(t).Client()
	id := model.Deployment{Repo: model.Name{Namespace: "ns", Name: "shop"}, Slot: model.Slot{Cluster: "eu", Bundle: "web"}}
	run := &job.Run{Services: job.Services{Clock: clock.RealClock{}, Store: state.New(rdb)}}
	c := &checking{Run: run, handler: &Handler{Installation: "hub"}, name: id.ClusterName()}
	record := &apply.Record{Owner: model.Owner{Installation: "hub", Deployment: id}.String()}

	if err := c.queueChanged(ctx, nil, survey{records: []*apply.Record{record}}); err != nil {
		t.Fatal(err)
	}
	if err := queue.New(rdb).Commit(ctx, &run.Tx); err != nil {
		t.Fatal(err)
	}
	key := state.PlanKey(id.Repo)
	idle, err := queue.New(rdb).Idle(ctx, []string{key})
	if queued := rdb.HExists(ctx, queue.JobsKey, key).Val(); queued || len(idle) > 0 || err != nil {
		t.Errorf("queued is %t and due is %t, with the error %v", queued, len(idle) == 0, err)
	}
}
