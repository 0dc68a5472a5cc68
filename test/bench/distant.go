package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

// distance is what the proxy adds to each request.
const distance = 100 * time.Millisecond

// distantServer is an API server behind a proxy that delays each request, and notes when it came and was answered.
type distantServer struct {
	*stage
	near, far *apiServer

	mu    sync.Mutex
	trips []trip
}

type trip struct{ asked, answered time.Time }

// distantCases are those that count round trips.
func distantCases(s *stage) {
	d := &distantServer{stage: s, near: s.apis[0]}
	d.far = d.startProxy()
	s.startController(d.near)
	s.measure("distant-change", "One object changes in a bundle of "+d.describeBundle(), d.change)
	s.measure("distant-install", "First install of a bundle of "+d.describeBundle(), d.install)
}

func (d *distantServer) describeBundle() string {
	return fmt.Sprintf("%d, at %s from the cluster", d.objects, seconds.format(distance.Seconds()))
}

func (d *distantServer) describe(r *result) {
	r.note("Round trips in a row are the longest chain of requests in which each began after the one before was answered. " +
		"All count from the webhook until no work is left, but for those that keep watches going. Opening a connection is not delayed.")
	r.note(controllerNote)
}

// startProxy speaks HTTP/2, as an API server does. Otherwise the handshakes of many requests at once would spread them out.
func (d *distantServer) startProxy() *apiServer {
	target, err := url.Parse(d.near.config.Host)
	d.must(err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: d.near.http.Transport, ErrorLog: quiet}
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testenv.FromWatcher(r) {
			w = d.noteTrip(w)
		}
		testenv.Delay(distance)(w, r, forward)
	}))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, quiet
	proxy.StartTLS()
	d.t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	config := rest.CopyConfig(d.near.config)
	config.Host, config.CAData = proxy.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	return connect(d.t, config)
}

func (d *distantServer) noteTrip(w http.ResponseWriter) http.ResponseWriter {
	asked := time.Now()
	return &answerWatcher{w, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.trips = append(d.trips, trip{asked, time.Now()})
	}}
}

// answerWatcher calls answering before the client can know the answer.
type answerWatcher struct {
	http.ResponseWriter
	answering func()
}

func (w *answerWatcher) WriteHeader(status int) {
	w.answering()
	w.ResponseWriter.WriteHeader(status)
}

func (w *answerWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// takeTrips returns the requests that have been answered since it was last called.
func (d *distantServer) takeTrips() []trip {
	d.mu.Lock()
	defer d.mu.Unlock()
	trips := d.trips
	d.trips = nil
	return trips
}

// longestChain counts the most trips of which each began after the one before was answered.
func longestChain(trips []trip) (n int) {
	var last time.Time
	for _, t := range slices.SortedFunc(slices.Values(trips), func(x, y trip) int { return x.answered.Compare(y.answered) }) {
		if !t.asked.Before(last) {
			n, last = n+1, t.answered
		}
	}
	return n
}

// journey is what one push, or its floor, cost.
type journey struct {
	requests, inRow int
	took            time.Duration
}

func (d *distantServer) travel(work func() time.Duration) journey {
	d.takeTrips()
	took := work()
	trips := d.takeTrips()
	if len(trips) == 0 {
		d.t.Fatalf("the proxy saw no request")
	}
	return journey{len(trips), longestChain(trips), took}
}

// newFarPlace returns a new namespace as it is reached through the proxy, and directly.
func (d *distantServer) newFarPlace() (far, near place) {
	near = d.newPlace(d.near)
	return place{d.far, near.namespace}, near
}

// distantShop has one small bundle on a Cluster behind the proxy, so that its GitRepo is valid.
type distantShop struct {
	*gitRepo
	server *distantServer
	// cluster is not behind the proxy.
	cluster place
}

func (d *distantServer) newDistantShop() distantShop {
	in := d.newInstallation()
	far, near := d.newFarPlace()
	in.configure(clusterYAML(far, shopName))
	return distantShop{in.openShop(smallBundles(0, 1, d.newValue()), 1), d, near}
}

// push deploys an app beside the small bundle. counts is false if a periodic check added requests of its own.
func (s distantShop) push(m *meter, app application) (j journey, counts bool) {
	checks := s.jobsRun(state.CheckJob)
	j = s.server.travel(func() time.Duration {
		took := s.rollOut(m, app.files(), 2)
		s.sleep(time.Second) // for any job that a watch queues after Ready
		s.awaitQuiet()
		return took
	})
	s.verifyApps(s.cluster, app)
	return j, s.jobsRun(state.CheckJob) == checks
}

// formats are the two ways in which a bundle is written.
var formats = []struct {
	name    string
	isChart bool
}{{"Plain", false}, {"Chart", true}}

// spareRounds is how many rounds may be made again, because a periodic check fell into them.
const spareRounds = 5

type journeys []journey

func (js journeys) requests() (all []float64) {
	for _, j := range js {
		all = append(all, float64(j.requests))
	}
	return all
}

func (js journeys) inRow() (all []float64) {
	for _, j := range js {
		all = append(all, float64(j.inRow))
	}
	return all
}

func (js journeys) times() (all samples) {
	for _, j := range js {
		all = append(all, j.took)
	}
	return all
}
