// Command helmloop is the floor of the benchmark's Helm cases: it installs or
// upgrades releases with the bare Helm SDK, and prints the seconds that took.
//
// It is a module of its own, since Helm's actions bring kubectl with them.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
)

// work is the JSON in the file that the one argument names.
type work struct {
	// Chart is a folder.
	Chart string
	// Parallel is how many loops share the releases.
	Parallel int
	// Install is set to install in place of upgrading.
	Install bool
	// The cluster of the first release must be online.
	Releases []release
}

type release struct {
	// Kubeconfig is the text of one, whose namespace gets the release.
	Kubeconfig string
	Name       string
	Values     map[string]any
	// Offline means that the step must fail.
	Offline bool
}

func main() {
	took, err := runFile(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "helmloop:", err)
		os.Exit(1)
	}
	fmt.Println(took.Seconds())
}

func runFile(args []string) (time.Duration, error) {
	if len(args) != 1 {
		return 0, errors.New("the one argument is a file that describes the work")
	}
	data, err := os.ReadFile(args[0])
	if err != nil {
		return 0, err
	}
	var w work
	if err := json.Unmarshal(data, &w); err != nil {
		return 0, err
	}
	return w.run()
}

// run leaves discovery, the making of clients and the loading of the chart out of the time.
func (w work) run() (time.Duration, error) {
	served, err := discover(w.Releases[0].Kubeconfig)
	if err != nil {
		return 0, err
	}
	loops := make([]loop, w.Parallel)
	for i := range loops {
		loops[i] = loop{install: w.Install, configs: map[string]*configuration{}}
		if loops[i].chart, err = loader.Load(w.Chart); err != nil {
			return 0, err
		}
	}
	for i, r := range w.Releases {
		if err := loops[i%len(loops)].add(r, served); err != nil {
			return 0, err
		}
	}
	var running sync.WaitGroup
	errs, start := make([]error, len(loops)), time.Now()
	for i, l := range loops {
		running.Go(func() { errs[i] = l.run() })
	}
	running.Wait()
	return time.Since(start), errors.Join(errs...)
}

// loop is the releases of one goroutine, which shares neither its chart nor its configurations.
type loop struct {
	chart    *chart.Chart
	install  bool
	releases []release
	configs  map[string]*configuration // by kubeconfig
}

type configuration struct {
	action.Configuration
	namespace string
}

func (l *loop) add(r release, served *api) error {
	l.releases = append(l.releases, r)
	if l.configs[r.Kubeconfig] != nil {
		return nil
	}
	c, err := connect(r.Kubeconfig)
	if err != nil {
		return err
	}
	c.api = served
	config := &configuration{action.Configuration{Capabilities: served.capabilities}, c.namespace}
	l.configs[r.Kubeconfig] = config
	return config.Init(c, c.namespace, "secret", func(string, ...any) {})
}

func (l *loop) run() error {
	for _, r := range l.releases {
		switch err := l.deploy(r); {
		case err == nil && r.Offline:
			return fmt.Errorf("the release %s reached a cluster that should be offline", r.Name)
		case err != nil && !r.Offline:
			return err
		}
	}
	return nil
}

func (l *loop) deploy(r release) error {
	config := l.configs[r.Kubeconfig]
	if l.install {
		step := action.NewInstall(&config.Configuration)
		step.ReleaseName, step.Namespace, step.DisableOpenAPIValidation = r.Name, config.namespace, true
		_, err := step.Run(l.chart, r.Values)
		return err
	}
	step := action.NewUpgrade(&config.Configuration)
	// Pushboat keeps two revisions too.
	step.Namespace, step.DisableOpenAPIValidation, step.MaxHistory = config.namespace, true, 2
	_, err := step.Run(r.Name, l.chart, r.Values)
	return err
}

// api is one discovery, which stands for that of every cluster.
type api struct {
	discovery    discovery.CachedDiscoveryInterface
	mapper       meta.RESTMapper
	capabilities *chartutil.Capabilities
}

// cluster gives Helm the shared discovery, and no rate limit.
type cluster struct {
	loader    clientcmd.ClientConfig
	config    *rest.Config
	namespace string
	*api
}

func (c *cluster) ToRESTConfig() (*rest.Config, error)           { return rest.CopyConfig(c.config), nil }
func (c *cluster) ToRESTMapper() (meta.RESTMapper, error)        { return c.mapper, nil }
func (c *cluster) ToRawKubeConfigLoader() clientcmd.ClientConfig { return c.loader }
func (c *cluster) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func connect(kubeconfig string) (*cluster, error) {
	file, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		return nil, err
	}
	c := &cluster{loader: clientcmd.NewDefaultClientConfig(*file, nil)}
	if c.namespace, _, err = c.loader.Namespace(); err != nil {
		return nil, err
	}
	if c.config, err = c.loader.ClientConfig(); err != nil {
		return nil, err
	}
	c.config.QPS = -1
	return c, nil
}

func discover(kubeconfig string) (*api, error) {
	c, err := connect(kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, err
	}
	served := &api{discovery: memory.NewMemCacheClient(client), capabilities: chartutil.DefaultCapabilities.Copy()}
	groups, err := restmapper.GetAPIGroupResources(served.discovery)
	if err != nil {
		return nil, err
	}
	served.mapper = restmapper.NewDiscoveryRESTMapper(groups)
	served.capabilities.APIVersions, err = action.GetVersionSet(served.discovery)
	return served, err
}
