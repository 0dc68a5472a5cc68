package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/testenv"
	"github.com/pushboat/pushboat/test/bench/standin"
)

// apiServer is a kube-apiserver or the stand-in, with plain clients that have no rate limit.
type apiServer struct {
	config  *rest.Config
	http    *http.Client
	core    typedcore.CoreV1Interface
	process *testenv.Process
	// real is nil for the stand-in.
	real *testenv.KubeCluster
}

func connect(t testenv.TB, config *rest.Config) *apiServer {
	api := &apiServer{config: rest.CopyConfig(config)}
	api.config.DisableCompression = true
	var err error
	api.http, err = rest.HTTPClientFor(api.config)
	must(t, err)
	api.core, err = typedcore.NewForConfigAndClient(api.config, api.http)
	must(t, err)
	return api
}

func newAPIServer(t testenv.TB) *apiServer {
	cluster := testenv.Cluster(t)
	api := connect(t, cluster.Config)
	api.process, api.real = cluster.Process(), cluster
	return api
}

func (api *apiServer) name() string {
	if api.real == nil {
		return standInCommand
	}
	return "kube-apiserver"
}

// standInCommand makes this program the stand-in for many API servers.
const standInCommand = "stand-in"

func serveStandIn(address, certFile, keyFile string) error {
	server := &http.Server{Addr: address, Handler: standin.New(), ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	return server.ListenAndServeTLS(certFile, keyFile)
}

// startStandIn returns a server on which each place is a cluster of its own.
func startStandIn(t testenv.TB) (api *apiServer) {
	self, err := os.Executable()
	must(t, err)
	cert := testenv.Certificate(t)
	process := testenv.Serve(t, func() testenv.Command {
		address := testenv.FreeAddr(t)
		api = connect(t, &rest.Config{Host: "https://" + address, BearerToken: "unused", QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: cert.CAPEM}})
		return testenv.Command{Path: self, Args: []string{standInCommand, address, cert.CertFile, cert.KeyFile}, Env: []string{"GOGC=200"}}
	}, func() error {
		response, err := api.http.Get(api.config.Host + "/metrics")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	api.process = process
	return api
}

// place is a namespace on an API server: one Cluster, or its twin for a floor.
type place struct {
	api       *apiServer
	namespace string
}

func (s *stage) newPlace(api *apiServer) place {
	p := place{api, s.newName("place")}
	if api.real == nil {
		own := rest.CopyConfig(api.config)
		own.Host += "/clusters/" + p.namespace
		p.api = connect(s.t, own)
	}
	_, err := p.api.core.Namespaces().Create(s.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.namespace}}, metav1.CreateOptions{})
	s.must(err)
	return p
}

// tenthServer holds every tenth Cluster of a fleet and no other, so that a tenth can hang or go offline.
func (s *stage) tenthServer() *apiServer { return s.apis[len(s.apis)-1] }

// serverOf spreads a fleet's Clusters over the API servers.
func (s *stage) serverOf(cluster int) *apiServer {
	if cluster%10 == 9 {
		return s.tenthServer()
	}
	return s.apis[cluster%(len(s.apis)-1)]
}

func (s *stage) newPlaces(api *apiServer, n int) (places []place) {
	for range n {
		places = append(places, s.newPlace(api))
	}
	return places
}

// url is that of a collection, given its path with %s for the namespace.
func (p place) url(collection string) string {
	return p.api.config.Host + fmt.Sprintf(collection, p.namespace)
}

func (p place) kubeconfig() string {
	c := p.api.config
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: bench
contexts: [{name: bench, context: {cluster: bench, user: bench, namespace: %s}}]
clusters: [{name: bench, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: bench, user: {token: %q}}]
`, p.namespace, c.Host, base64.StdEncoding.EncodeToString(c.CAData), c.BearerToken)
}
