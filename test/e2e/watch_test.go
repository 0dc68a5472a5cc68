package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/internal/testenv"
)

// rareChecks leaves it to the watches to notice anything. So does a retry, which a Failed workload has.
var rareChecks = []string{"--drift-interval", "1h", "--retry-max", "1h"}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// watches follows the watches that Pushboat has open on a cluster.
type watches struct {
	*cluster
	mu   sync.Mutex
	open map[*http.Request]context.CancelFunc
	// instead, if set, sees each new watch in the server's place.
	instead atomic.Pointer[testenv.Interceptor]
}

func (c *cluster) followWatches() *watches {
	all := &watches{cluster: c, open: map[*http.Request]context.CancelFunc{}}
	pass := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			ctx, cut := context.WithCancel(r.Context())
			all.mu.Lock()
			all.open[r] = cut
			all.mu.Unlock()
			defer func() {
				all.mu.Lock()
				defer all.mu.Unlock()
				delete(all.open, r)
			}()
			next.ServeHTTP(w, r.WithContext(ctx))
		}
	}
	c.Proxy.Intercept(testenv.When(isWatch, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if instead := all.instead.Load(); instead != nil {
			(*instead)(w, r, pass(next))
		} else {
			pass(next)(w, r)
		}
	}))
	return all
}

// await waits until exactly these are open, besides the one for the records.
func (w *watches) await(resources ...string) {
	w.e.t.Helper()
	want := slices.Sorted(slices.Values(append(resources, "records")))
	w.e.Eventually(func() error {
		if have := w.list(); !slices.Equal(have, want) {
			return fmt.Errorf("cluster %s has the watches %v, want %v", w.Name, have, want)
		}
		return nil
	})
}

func (w *watches) list() (resources []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for r := range w.open {
		if strings.HasPrefix(r.URL.Query().Get("labelSelector"), "pushboat.dev/record=") {
			resources = append(resources, "records")
		} else {
			resources = append(resources, path.Base(r.URL.Path))
		}
	}
	slices.Sort(resources)
	return resources
}

// cutAndThen ends the open watches, and sends new ones through an interceptor.
func (w *watches) cutAndThen(instead testenv.Interceptor) {
	w.instead.Store(&instead)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, cut := range w.open {
		cut()
	}
}

// newQuietShop has begun to deploy files to a Cluster that is hardly ever checked.
func newQuietShop(t *testing.T, first func(*cluster) files, workerFlags ...string) (*env, *watches) {
	t.Helper()
	e := newEnv(t)
	local := e.AddCluster("local", nil).followWatches()
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(first(local.cluster))
	e.Start(slices.Concat(rareChecks, workerFlags)...)
	return e, local
}

func TestWhatBreaksRecoversOrDriftsShowsWithoutACheck(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files {
		return merged(app("db", "1"), app("mended", "1"), files{
			"apps/mended/fleet.yaml": "correctDrift: {enabled: true}",
			"apps/web/web.yaml":      workload("web", "web:1", 3) + configMap("settings", "1"),
		})
	})
	local.awaitVerdict("web", "Progressing", "")
	local.await("configmaps", "deployments")

	// A deployment that waits for one object is polled for that one alone.
	local.setByHand("settings", "edited")
	local.awaitDrift("web", "ConfigMap NS/settings: data.value changed")
	local.setByHand("settings", "1")
	local.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	e.AwaitReady("shop", e.Repo.Head())

	local.reportStatus("Deployment", "web", threePods(3, 1, "ProgressDeadlineExceeded"))
	local.awaitVerdict("web", "Failed", "")
	local.reportStatus("Deployment", "web", threePods(3, 3, "NewReplicaSetAvailable"))
	local.awaitVerdict("web", "Ready", "")

	local.deleteByHand("ConfigMap", "db")
	local.awaitDrift("db", "ConfigMap NS/db is missing")
	local.setByHand("mended", "edited")
	local.AwaitValue("mended", "1")
	local.deleteByHand("ConfigMap", "mended")
	local.AwaitValue("mended", "1")

	e.Announce(e.Repo.Remove("apps/web"))
	local.await("configmaps")
}

func TestOwnWritesAndStatusThatLeavesHealthAloneQueueNothing(t *testing.T) {
	// This version has part of the status in its annotations.
	const autoscaler = "---\n{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, " +
		"spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9}}\n"
	e, local := newQuietShop(t, func(*cluster) files {
		return merged(app("web", "0"), app("witness", "1"), files{"apps/scaler/a.yaml": autoscaler})
	})
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps", "horizontalpodautoscalers")
	e.awaitNoJobs()
	local.Proxy.Reset()

	const pushes = 5
	for i := 1; i <= pushes; i++ {
		e.AwaitReady("shop", e.Push(app("web", strconv.Itoa(i))))
		local.reportStatus("HorizontalPodAutoscaler", "web", fmt.Sprintf(`{"currentReplicas":%d,"desiredReplicas":%[1]d,
			"currentMetrics":[{"type":"Resource","resource":{"name":"cpu","current":{"averageUtilization":%[1]d}}}],
			"conditions":[{"type":"AbleToScale","status":"True","reason":"SucceededRescale","message":"to %[1]d"}]}`, i))
	}
	local.setByHand("witness", "edited")
	local.awaitDrift("witness", "ConfigMap NS/witness: data.value changed")
	e.awaitNoJobs()

	for _, r := range local.Proxy.Requests() {
		if strings.Contains(r.Path, "horizontalpodautoscalers/") {
			t.Errorf("an autoscaler's status caused %s", r)
		}
	}
	e.Eventually(func() error {
		if queued := e.queuedByWatch(); queued != 1 {
			return fmt.Errorf("%d pushes and one edit made the watch queue %d jobs", pushes, queued)
		}
		return nil
	})
}

func (e *env) queuedByWatch() int {
	e.t.Helper()
	_, metrics, err := get(e.Worker.URL + "/metrics")
	must(e.t, err)
	_, value, _ := strings.Cut(metrics, "\npushboat_watch_changes_total ")
	value, _, _ = strings.Cut(value, "\n")
	n, err := strconv.Atoi(value)
	must(e.t, err)
	return n
}

func TestWatchesSurviveAnExpiredVersionAndFindWhatTheyMissed(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return merged(app("web", "1"), app("db", "1")) })
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	// The API server itself finds the version too old, once for each watch.
	var expired sync.Map
	changed := make(chan struct{})
	local.cutAndThen(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-changed
		query := r.URL.Query()
		if _, again := expired.LoadOrStore(query.Get("labelSelector"), true); !again {
			query.Set("resourceVersion", "1")
			r.URL.RawQuery = query.Encode()
		}
		next.ServeHTTP(w, r)
	})
	e.Eventually(func() error {
		if open := local.list(); len(open) > 0 {
			return fmt.Errorf("still open: %v", open)
		}
		return nil
	})
	local.deleteByHand("ConfigMap", "db")
	close(changed)

	local.awaitDrift("db", "ConfigMap NS/db is missing")
	local.await("configmaps")
	local.setByHand("web", "edited")
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
}

func TestChangeIsNotForgottenWhenItsJobIsPutOff(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files {
		return files{"apps/web/web.yaml": workload("web", "web:1", 3) + configMap("settings", "1")}
	})
	local.awaitVerdict("web", "Progressing", "")
	must(t, e.Worker.Stop())

	// The job that the watch queues has to wait for the files. The next must still read more than the workload.
	local.setByHand("settings", "edited")
	wantSame(t, "keys deleted", e.Redis.Client().Del(t.Context(), storedPrefix+"contents:"+configNamespace+"/shop").Val(), 1)
	e.StartWorker(rareChecks...)
	local.awaitDrift("web", "ConfigMap NS/settings: data.value changed")
}

func TestOneWorkerWatchesAClusterAndAnotherTakesOver(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return app("web", "1") }, "--lease", "4s")
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		earlier := e.Worker
		e.StartWorker(slices.Concat(rareChecks, []string{"--lease", "4s"})...)
		e.Eventually(func() error {
			if n := e.Redis.Client().ZCard(t.Context(), storedPrefix+"watchers").Val(); n != 2 {
				return fmt.Errorf("%d workers watch", n)
			}
			return nil
		})
		local.await("configmaps")

		earlier.Signal(signal)
		<-earlier.Done()
		local.setByHand("web", fmt.Sprint("edit ", i))
		local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
		local.setByHand("web", "1")
		local.awaitVerdict("web", "Ready", "")
	}

	e.loseRedis()
	e.AwaitReady("shop", e.Repo.Head())
	local.setByHand("web", "after the loss")
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
}

// fallBehind returns once the only worker that watches has an older configuration than another.
func fallBehind(t *testing.T, lease string) (*env, *watches) {
	e := newEnv(t)
	local := e.AddCluster("local", nil).followWatches()
	e.startOnCopiedConfig("--lease", lease)
	behind := e.Worker
	local.await("configmaps")

	e.SetGitRepo("shop", "paths: [apps/*]")
	e.StartWorker("--watch-clusters=false")
	e.AwaitLog(behind, "newer configuration")
	return e, local
}

func TestWorkerThatIsBehindKeepsItsWatchesForALease(t *testing.T) {
	e, local := fallBehind(t, "1h")
	leaseEnds := map[float64]bool{}
	e.Eventually(func() error {
		for _, watcher := range e.Redis.Client().ZRangeWithScores(t.Context(), storedPrefix+"watchers", 0, -1).Val() {
			leaseEnds[watcher.Score] = true
		}
		if len(leaseEnds) < 3 {
			return errors.New("the lease has not been renewed twice")
		}
		return nil
	})
	wantSame(t, "watches", strings.Join(local.list(), " "), "configmaps records")
}

func TestWorkerThatStaysBehindGivesUpItsWatches(t *testing.T) {
	e, local := fallBehind(t, "2s")
	e.Eventually(func() error {
		if open := local.list(); len(open) > 0 {
			return fmt.Errorf("it still watches %v", open)
		}
		return nil
	})
}

func TestWatchesFollowACRDThatComesAndGoes(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return app("web", "1") })
	e.AwaitReady("shop", e.Repo.Head())
	crd := "widgets." + local.widgetGroup()
	e.AwaitReady("shop", e.Push(files{
		"apps/crd/crd.yaml":       crdYAML(local.widgetGroup(), "Widget", "first"),
		"apps/widget/fleet.yaml":  "correctDrift: {enabled: true}\ndependsOn: [{name: shop-apps-crd}]",
		"apps/widget/widget.yaml": fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, metadata: {name: one}}", local.widgetGroup()),
	}))
	local.await("configmaps", "customresourcedefinitions", "widgets")

	local.deleteByHand("CustomResourceDefinition", crd)
	local.awaitDrift("crd", "CustomResourceDefinition "+crd+" is missing")
	local.await("configmaps", "customresourcedefinitions")
	local.setByHand("web", "edited")
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
	local.setByHand("web", "1")

	e.AwaitReady("shop", e.Push(files{"apps/crd/crd.yaml": crdYAML(local.widgetGroup(), "Widget", "second")}))
	local.await("configmaps", "customresourcedefinitions", "widgets")
	local.awaitLive("Widget", "one")
	local.deleteByHand("Widget", "one")
	local.awaitLive("Widget", "one")
	wantSame(t, "what is not watched", local.unwatched(), "")
}

func (c *cluster) unwatched() string {
	c.e.t.Helper()
	list, err := api[page[struct{ Unwatched string }]](c.e.Receiver, "/clusters")
	must(c.e.t, err)
	return list.Items[0].Unwatched
}

func (c *cluster) awaitUnwatched(want string) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if have := c.unwatched(); (have == "") != (want == "") || !strings.Contains(have, want) {
			return fmt.Errorf("the cluster says %q of its watches, want %q", have, want)
		}
		return nil
	})
}

func TestChecksTakeOverVisiblyWhereAnAccountMayNotWatch(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	other := local.Server.Namespace(t)
	account := local.Server.ServiceAccount(t, local.Namespace, "limited")
	e.SetSecret("kubeconfig-local", map[string]string{"value": string(account.Kubeconfig(local.Namespace))})
	const allButWatch = "get, list, create, update, patch, delete"
	for _, namespace := range []string{local.Namespace, other} {
		local.grant(namespace, "limited", "configmaps", allButWatch+", watch")
		local.grant(namespace, "limited", "secrets", allButWatch)
	}
	e.SetGitRepo("shop", "paths: [apps/*]")
	e.Repo.Commit(merged(app("web", "1"), app("elsewhere", "1"), files{
		"apps/elsewhere/fleet.yaml": "namespace: " + other,
		"apps/login/secret.yaml":    "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: admin}}",
	}))
	e.Start(rareChecks...)
	e.AwaitReady("shop", e.Repo.Head())
	local.awaitUnwatched("its account may not list and watch Secret")
	listed, err := e.answering("", "cluster", "list")
	must(t, err)
	wantText(t, listed, "periodic check", "may not list and watch Secret")

	// It may not watch ConfigMaps in all namespaces, so they are watched in each.
	local.setByHand("web", "edited")
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")

	local.deleteByHand("Secret", "login")
	_, err = e.answering("", "sync", "shop") // which brings the next check forward
	must(t, err)
	local.awaitDrift("login", "Secret NS/login is missing")

	local.grant(local.Namespace, "limited", "secrets", "watch")
	local.awaitUnwatched("")
}

// grant lets a service account of the cluster's namespace use a core resource in a namespace.
func (c *cluster) grant(namespace, account, resource, verbs string) {
	c.e.t.Helper()
	ctx, rbac := c.e.t.Context(), c.Server.Client.RbacV1()
	role, err := rbac.Roles(namespace).Create(ctx, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{GenerateName: account + "-"},
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: strings.Split(verbs, ", ")}},
	}, metav1.CreateOptions{})
	must(c.e.t, err)
	_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name}, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: c.Namespace, Name: account}},
	}, metav1.CreateOptions{})
	must(c.e.t, err)
}

func TestWatchesThatAProxyEndsAtOnceAreReported(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return app("web", "1") })
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	local.cutAndThen(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
	})
	local.awaitUnwatched("the watch ends as soon as it begins")
	local.setByHand("web", "edited")
	local.instead.Store(nil)
	local.awaitUnwatched("")
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
}

func TestClusterThatGoesAwayShowsWithoutAPushAndIsWatchedAgain(t *testing.T) {
	e, local := newQuietShop(t, func(*cluster) files { return app("web", "1") })
	e.AwaitReady("shop", e.Repo.Head())
	local.await("configmaps")

	local.Proxy.Intercept(testenv.Disconnect())
	local.cutAndThen(nil)
	local.awaitVerdict("web", "Unreachable", "")
	local.setByHand("web", "edited")

	local = local.followWatches()
	local.awaitDrift("web", "ConfigMap NS/web: data.value changed")
	local.await("configmaps")
	local.setByHand("web", "1")
	local.awaitVerdict("web", "Ready", "")
}
