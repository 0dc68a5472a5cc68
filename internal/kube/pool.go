// Package kube talks to target clusters: one client, discovery cache and
// circuit breaker for each.
package kube

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/lru"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/netguard"
)

// Options apply to every cluster.
type Options struct {
	// Timeout is how long a read may wait for its reply to start. Zero means ten seconds.
	Timeout time.Duration
	// AllowedCommands are the exec plugins that kubeconfig Secrets may run.
	AllowedCommands []string
	// Guard lists the addresses that no cluster may have, with or without a proxy.
	Guard netguard.Guard
	// CrossNamespace lets a Cluster use a kubeconfig Secret of another namespace.
	CrossNamespace bool
	// Gateways lead to the Clusters that have a tunnel.
	Gateways Gateways
}

const defaultTimeout = 10 * time.Second

// Client reaches one cluster. Its requests obey the Caller in their context.
type Client struct {
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	Core     corev1.CoreV1Interface
	// Server is the API server's URL.
	Server string
	// Namespace is for objects that name none.
	Namespace string

	endpoint  string
	discovery *discovery.DiscoveryClient
	http      *http.Client
	breaker   *breaker
	kinds     *lru.Cache[schema.GroupVersion, groupVersion]
	served    answer[Served]
	version   answer[string]
	accounts  accountCache
	spares    spares
	// shortLists holds the lists that are not worth making: see Search.
	shortLists *lru.Cache[listKey, shortList]
}

// SystemNamespace holds the records of a Cluster whose kubeconfig names no namespace of its own.
const SystemNamespace = "pushboat-system"

// RecordNamespace is where this Cluster's records live.
func (c *Client) RecordNamespace() string {
	if c.Namespace == "default" {
		return SystemNamespace
	}
	return c.Namespace
}

// LastContact is when the cluster last answered this process.
func (c *Client) LastContact() time.Time { return c.breaker.lastContact() }

// Pool makes clients, and keeps each until the way to its cluster changes.
type Pool struct {
	options Options

	mu      sync.Mutex
	clients map[model.Name]pooled
}

type pooled struct {
	route  route
	client *Client
}

// route is the way to a cluster: a kubeconfig, or a tunnel.
type route struct {
	kubeconfig config.Kubeconfig
	tunnelled  bool
	// namespace is the tunnel's.
	namespace string
}

func (r route) equals(other route) bool {
	a, b := r.kubeconfig, other.kubeconfig
	sameKubeconfig := bytes.Equal(a.Data, b.Data) && a.Context == b.Context && a.Path == b.Path && a.Trusted == b.Trusted
	return sameKubeconfig && r.tunnelled == other.tunnelled && r.namespace == other.namespace
}

// NewPool returns an empty Pool.
func NewPool(o Options) *Pool { return &Pool{options: o, clients: map[model.Name]pooled{}} }

// Get returns the client of a Cluster. It makes no request.
func (p *Pool) Get(s *config.Snapshot, name model.Name) (*Client, error) {
	cluster := s.Cluster(name)
	if cluster == nil {
		return nil, fmt.Errorf("the Cluster %s is not configured", name)
	}
	r, err := p.routeTo(s, cluster)
	if err != nil {
		return nil, fmt.Errorf("the Cluster %s: %w", name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	old, ok := p.clients[name]
	if ok && old.route.equals(r) {
		return old.client, nil
	}
	client, err := p.connect(name, r)
	if err != nil {
		return nil, fmt.Errorf("the Cluster %s: %w", name, err)
	}
	if ok {
		old.client.http.CloseIdleConnections()
	}
	p.clients[name] = pooled{route: r, client: client}
	return client, nil
}

func (p *Pool) routeTo(s *config.Snapshot, cluster *config.Cluster) (route, error) {
	if t := cluster.Tunnel(); t != nil {
		return route{tunnelled: true, namespace: t.Namespace}, nil
	}
	k, err := s.Kubeconfig(cluster, p.options.CrossNamespace)
	return route{kubeconfig: k}, err
}

// RouteChanged reports whether the way to a Cluster, credentials included, differs between two configurations.
func (p *Pool) RouteChanged(old, s *config.Snapshot, name model.Name) bool {
	if old.Cluster(name) == nil {
		return true
	}
	was, oldErr := p.routeTo(old, old.Cluster(name))
	is, err := p.routeTo(s, s.Cluster(name))
	return oldErr != nil || err != nil || !was.equals(is)
}

// Endpoint is a hash of where a Cluster leads. It is empty while that is
// unknown, and does not change with credentials.
func (p *Pool) Endpoint(s *config.Snapshot, name model.Name) string {
	client, err := p.Get(s, name)
	if err != nil {
		return ""
	}
	return client.endpoint
}

// Trim drops the clients of Clusters that are no longer configured.
func (p *Pool) Trim(s *config.Snapshot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, entry := range p.clients {
		if s.Cluster(name) == nil {
			entry.client.http.CloseIdleConnections()
			delete(p.clients, name)
		}
	}
}

// configure returns the connection and the namespace of a route.
func (p *Pool) configure(name model.Name, r route) (*rest.Config, string, error) {
	if r.tunnelled {
		cfg, err := p.options.Gateways.restConfig(name, p.options.Guard)
		return cfg, r.namespace, err
	}
	cfg, namespace, err := restConfig(r.kubeconfig, p.options.AllowedCommands)
	if err != nil {
		return nil, "", err
	}
	if cfg.Proxy == nil {
		cfg.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment) // client-go's default
	}
	cfg.Dial = p.options.Guard.Dial
	cfg.Proxy = p.options.Guard.Proxy(cfg.Proxy)
	return cfg, namespace, nil
}

func (p *Pool) connect(name model.Name, r route) (*Client, error) {
	cfg, namespace, err := p.configure(name, r)
	if err != nil {
		return nil, err
	}
	// The number of jobs per cluster bounds the load, and the server's 429s slow it.
	cfg.QPS = -1
	cfg.UserAgent = "pushboat"
	cfg.WarningHandlerWithContext = warningHandler{}
	c := &Client{Server: cfg.Host, Namespace: cmp.Or(namespace, "default"), breaker: &breaker{}}
	c.endpoint = model.Hash(config.WithoutCredentials(c.Server), c.Namespace)[:16]
	c.kinds = lru.New[schema.GroupVersion, groupVersion](maxGroupVersions)
	c.shortLists = lru.New[listKey, shortList](maxShortLists)
	base, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig: %w", err)
	}
	t := &transport{
		next: base, breaker: c.breaker, timeout: cmp.Or(p.options.Timeout, defaultTimeout), impersonating: cfg.Impersonate.UserName != "",
		probeURL: server.JoinPath("api/v1/namespaces", c.RecordNamespace(), "configmaps/pushboat-probe").String(),
		plugin:   cfg.ExecProvider != nil || cfg.AuthProvider != nil,
	}
	c.breaker.ask = t.probe
	c.http = &http.Client{CheckRedirect: checkRedirect, Transport: t}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(cfg, c.http); err != nil {
		return nil, err
	}
	if c.Metadata, err = metadata.NewForConfigAndClient(cfg, c.http); err != nil {
		return nil, err
	}
	if c.Core, err = corev1.NewForConfigAndClient(cfg, c.http); err != nil {
		return nil, err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(cfg, c.http)
	return c, err
}

// Endpoints holds the Endpoint of each Cluster in a namespace, by name.
func (p *Pool) Endpoints(s *config.Snapshot, namespace string) map[string]string {
	endpoints := map[string]string{}
	for _, cluster := range s.Namespace(namespace).Clusters {
		endpoints[cluster.Name] = p.Endpoint(s, cluster.Key())
	}
	return endpoints
}
