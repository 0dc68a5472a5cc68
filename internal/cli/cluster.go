package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/enrol"
)

// newCluster is the Cluster that `cluster add` stores, and where.
type newCluster struct {
	name, namespace                    string
	labels                             map[string]string
	kubeconfig, homeContext, configDir string
	replace                            bool
}

func clusterCommand() *cobra.Command {
	var (
		c       newCluster
		options enrol.Options
	)
	add := &cobra.Command{
		Use:   "add CONTEXT",
		Short: "Give Pushboat access to the cluster of a kubeconfig context",
		Long: `Add makes a service account in the cluster of CONTEXT, checks that it works, and stores its
kubeconfig with a Cluster: in the cluster that Pushboat runs in, or with --config in a folder.`,
		Example: "  pushboat cluster add eu-1 --label env=prod --home-context management",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return errors.New("CONTEXT is empty: name one of the kubeconfig's contexts")
			}
			c.name = cmp.Or(c.name, nameFromURL(args[0]))
			target, err := c.connect(args[0])
			if err != nil {
				return err
			}
			// Check the destination first, so that a refusal leaves no account in the target.
			store, err := c.destination(cmd.Context())
			if err != nil {
				return err
			}
			access, err := enrol.Cluster(cmd.Context(), target, options)
			if err != nil {
				return fmt.Errorf("%s: %w", target.Host, err)
			}
			if err := store(c.objects(access.Kubeconfig)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Added Cluster %s/%s: %s, with the role %s.\n", c.namespace, c.name, cmp.Or(options.Server, target.Host), options.ClusterRole)
			if !access.Expires.IsZero() {
				fmt.Fprintf(cmd.OutOrStdout(), "Its token expires on %s; run this again with --replace before then.\n", access.Expires.Format(time.DateOnly))
			}
			return nil
		},
	}
	f := add.Flags()
	f.StringVar(&c.name, "name", "", "the Cluster's name (default: from CONTEXT)")
	f.StringVarP(&c.namespace, "namespace", "n", "default", "its namespace")
	f.StringToStringVar(&c.labels, "label", nil, "a label for it, as key=value; repeatable")
	f.BoolVar(&c.replace, "replace", false, "replace a Cluster of that name, with its labels, and the Secret NAME-kubeconfig")
	f.StringVar(&c.kubeconfig, "kubeconfig", "", "the kubeconfig with the contexts (default: as kubectl finds it)")
	f.StringVar(&c.homeContext, "home-context", "", "the context of the cluster that Pushboat runs in (default: the current one)")
	f.StringVar(&c.configDir, "config", "", "a configuration folder to store it in instead")
	f.StringVar(&options.ClusterRole, "cluster-role", "cluster-admin", "the account's ClusterRole")
	f.StringVar(&options.Server, "cluster-url", "", "where workers reach the cluster (default: as CONTEXT does)")
	cmd := &cobra.Command{Use: "cluster", Short: "Manage the clusters that Pushboat deploys to"}
	cmd.AddCommand(add)
	return cmd
}

func (c newCluster) connect(context string) (*rest.Config, error) {
	all, err := kubeconfigRules(c.kubeconfig).Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	context = cmp.Or(context, all.CurrentContext)
	if all.Contexts[context] == nil {
		return nil, fmt.Errorf("the kubeconfig has no context %q", context)
	}
	cluster, err := clientcmd.NewNonInteractiveClientConfig(*all, context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err == nil {
		cluster.Timeout = requestTimeout
	}
	return cluster, err
}

func (c newCluster) secretName() string { return c.name + "-kubeconfig" }

// objects returns the Secret and the Cluster.
func (c newCluster) objects(kubeconfig []byte) (secret, cluster *unstructured.Unstructured) {
	secret = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"value": string(kubeconfig)}}}
	secret.SetName(c.secretName())
	secret.SetNamespace(c.namespace)
	cluster = &unstructured.Unstructured{Object: map[string]any{"apiVersion": v1alpha1.APIVersion, "kind": "Cluster", "spec": map[string]any{"kubeConfigSecret": secret.GetName()}}}
	cluster.SetName(c.name)
	cluster.SetNamespace(c.namespace)
	cluster.SetLabels(c.labels)
	return secret, cluster
}

// storer writes a Cluster and its Secret.
type storer func(secret, cluster *unstructured.Unstructured) error

// destination checks that the Cluster can be stored, and returns what stores it.
func (c newCluster) destination(ctx context.Context) (storer, error) {
	if len(validation.IsDNS1123Label(c.name))+len(validation.IsDNS1123Label(c.namespace)) > 0 {
		return nil, errors.New("--name and --namespace must be lower-case letters, digits and dashes")
	}
	if err := metavalidation.ValidateLabels(c.labels, field.NewPath("--label")).ToAggregate(); err != nil {
		return nil, err
	}
	if c.configDir != "" {
		return c.inFolder()
	}
	return c.inKubernetes(ctx)
}

// id is as in config.Snapshot.Files.
func (c newCluster) id(kind, name string) string { return kind + " " + c.namespace + "/" + name }

func taken(id string) error {
	return fmt.Errorf("the %s exists: choose another --name, or give --replace to overwrite it", id)
}

// inFolder refuses to define an object twice, which would stop the whole folder from being read again.
func (c newCluster) inFolder() (storer, error) {
	folder, err := config.OpenFolder(c.configDir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(c.configDir, "cluster-"+c.namespace+"-"+c.name+".yaml")
	files := folder.Current().Files()
	own := []string{c.id("Cluster", c.name), c.id("Secret", c.secretName())}
	for _, id := range slices.Sorted(maps.Keys(files)) {
		switch ours := slices.Contains(own, id); {
		case ours && files[id] != path:
			return nil, fmt.Errorf("the %s is already defined in %s: remove it from there, or choose another --name", id, files[id])
		case !ours && files[id] == path:
			return nil, fmt.Errorf("%s would be overwritten, and holds the %s: move that to another file, or choose another --name", path, id)
		}
	}
	if _, err := os.Stat(path); err == nil && !c.replace {
		return nil, taken("file " + path)
	}
	return func(secret, cluster *unstructured.Unstructured) error { return writeObjects(path, secret, cluster) }, nil
}

func (c newCluster) inKubernetes(ctx context.Context) (storer, error) {
	home, err := c.connect(c.homeContext)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(home)
	if err != nil {
		return nil, err
	}
	clusters := client.Resource(config.Resource("clusters")).Namespace(c.namespace)
	_, err = clusters.Get(ctx, c.name, metav1.GetOptions{})
	if err == nil && !c.replace {
		return nil, taken(c.id("Cluster", c.name))
	}
	if apierrors.IsUnexpectedServerError(err) || (err != nil && !apierrors.IsNotFound(err)) {
		return nil, fmt.Errorf("is Pushboat installed in %s, and is --home-context right? %w", home.Host, err)
	}
	// Cluster API keeps a cluster's own kubeconfig under the same name and key.
	secrets := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace(c.namespace)
	if !c.replace {
		if _, err := secrets.Get(ctx, c.secretName(), metav1.GetOptions{}); err == nil {
			return nil, taken(c.id("Secret", c.secretName()))
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("look for the %s: %w", c.id("Secret", c.secretName()), err)
		}
	}
	return func(secret, cluster *unstructured.Unstructured) (err error) {
		applying := metav1.ApplyOptions{FieldManager: "pushboat-cluster-add", Force: c.replace}
		if c.replace {
			_, err = secrets.Apply(ctx, secret.GetName(), secret, applying)
		} else { // Create fails if one has appeared meanwhile. Apply would overwrite it, as stringData never conflicts.
			_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: applying.FieldManager})
		}
		if err != nil {
			return fmt.Errorf("store the Secret: %w", err)
		}
		if _, err := clusters.Apply(ctx, cluster.GetName(), cluster, applying); err != nil {
			return fmt.Errorf("store the Cluster: %w", err)
		}
		return nil
	}, nil
}

// writeObjects replaces a file in one step, as running processes watch its folder.
func writeObjects(path string, objects ...*unstructured.Unstructured) error {
	var text []byte
	for _, object := range objects {
		data, err := yaml.Marshal(object.Object)
		if err != nil {
			return err
		}
		text = append(append(text, "---\n"...), data...)
	}
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
