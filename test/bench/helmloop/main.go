// Command helmloop is the floor of the benchmark's Helm cases: it installs or
// upgrades releases with the bare Helm SDK, and prints the seconds that took.
//
// It is a module of its own, since Helm's actions bring kubectl with them.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "kubeconfig file, whose namespace gets the releases")
	chartDir   = flag.String("chart", "", "the chart's folder")
	value      = flag.String("value", "", "the chart's .Values.value")
	parallel   = flag.Int("parallel", 1, "how many loops share the releases")
	install    = flag.Bool("install", false, "install in place of upgrading")
)

func main() {
	flag.Parse()
	took, err := run(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "helmloop:", err)
		os.Exit(1)
	}
	fmt.Println(took.Seconds())
}

// run leaves discovery and the loading of the chart out of the time.
func run(releases []string) (time.Duration, error) {
	c, err := connect()
	if err != nil {
		return 0, err
	}
	steps := make([]func(string) error, *parallel)
	for i := range steps {
		if steps[i], err = c.newStep(); err != nil {
			return 0, err
		}
	}
	var loops sync.WaitGroup
	errs, start := make([]error, len(steps)), time.Now()
	for i, step := range steps {
		loops.Go(func() {
			for j := i; j < len(releases) && errs[i] == nil; j += len(steps) {
				errs[i] = step(releases[j])
			}
		})
	}
	loops.Wait()
	return time.Since(start), errors.Join(errs...)
}

// cluster gives Helm one discovery for all releases, and no rate limit.
type cluster struct {
	loader       clientcmd.ClientConfig
	config       *rest.Config
	namespace    string
	discovery    discovery.CachedDiscoveryInterface
	mapper       meta.RESTMapper
	capabilities *chartutil.Capabilities
}

func (c *cluster) ToRESTConfig() (*rest.Config, error)           { return rest.CopyConfig(c.config), nil }
func (c *cluster) ToRESTMapper() (meta.RESTMapper, error)        { return c.mapper, nil }
func (c *cluster) ToRawKubeConfigLoader() clientcmd.ClientConfig { return c.loader }
func (c *cluster) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func connect() (*cluster, error) {
	file, err := clientcmd.LoadFromFile(*kubeconfig)
	if err != nil {
		return nil, err
	}
	c := &cluster{loader: clientcmd.NewDefaultClientConfig(*file, nil), capabilities: chartutil.DefaultCapabilities.Copy()}
	if c.namespace, _, err = c.loader.Namespace(); err != nil {
		return nil, err
	}
	if c.config, err = c.loader.ClientConfig(); err != nil {
		return nil, err
	}
	c.config.QPS = -1
	client, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, err
	}
	c.discovery = memory.NewMemCacheClient(client)
	groups, err := restmapper.GetAPIGroupResources(c.discovery)
	if err != nil {
		return nil, err
	}
	c.mapper = restmapper.NewDiscoveryRESTMapper(groups)
	c.capabilities.APIVersions, err = action.GetVersionSet(c.discovery)
	return c, err
}

// newStep returns what installs or upgrades one release. It serves one goroutine.
func (c *cluster) newStep() (func(release string) error, error) {
	chart, err := loader.Load(*chartDir)
	if err != nil {
		return nil, err
	}
	config := &action.Configuration{Capabilities: c.capabilities}
	if err := config.Init(c, c.namespace, "secret", func(string, ...any) {}); err != nil {
		return nil, err
	}
	return func(release string) error {
		values := map[string]any{"value": *value}
		if *install {
			step := action.NewInstall(config)
			step.ReleaseName, step.Namespace, step.DisableOpenAPIValidation = release, c.namespace, true
			_, err := step.Run(chart, values)
			return err
		}
		step := action.NewUpgrade(config)
		// Pushboat keeps two revisions too.
		step.Namespace, step.DisableOpenAPIValidation, step.MaxHistory = c.namespace, true, 2
		_, err := step.Run(release, chart, values)
		return err
	}, nil
}
