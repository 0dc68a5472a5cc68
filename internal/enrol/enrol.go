// Package enrol prepares a cluster for Pushboat: a service account in it, and a
// kubeconfig for that account.
package enrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applyrbac "k8s.io/client-go/applyconfigurations/rbac/v1"
	typedauthorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	typedrbac "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/pushboat/pushboat/internal/kube"
)

// Account is the service account's name. It lives beside the records.
const Account = "pushboat-deployer"

// Options say what the account gets.
type Options struct {
	ClusterRole string
	// Server is the address at which workers reach the cluster, if that is not the administrator's.
	Server string
}

// Access is a way in to the cluster that has been seen to work.
type Access struct {
	Kubeconfig []byte
	// Expires is zero for a token that never expires.
	Expires time.Time
}

// clusterDelay is how long the cluster gets to issue a token, and to act on a binding.
const clusterDelay = 3 * time.Second

var applying = metav1.ApplyOptions{FieldManager: "pushboat-cluster-add"}

// Cluster makes the account through an administrator's connection. It can be repeated.
func Cluster(ctx context.Context, admin *rest.Config, o Options) (Access, error) {
	client, err := typedcore.NewForConfig(admin)
	if err != nil {
		return Access{}, err
	}
	roles, err := typedrbac.NewForConfig(admin)
	if err != nil {
		return Access{}, err
	}
	if err := createAccount(ctx, client, roles, o.ClusterRole); err != nil {
		return Access{}, fmt.Errorf("make the service account: %w", err)
	}
	token, expires, err := issueToken(ctx, client)
	if err != nil {
		return Access{}, fmt.Errorf("get a token: %w", err)
	}
	account := rest.AnonymousClientConfig(admin)
	account.BearerToken = token
	if err := check(ctx, account); err != nil {
		return Access{}, fmt.Errorf("check the new account's access: %w", err)
	}

	cluster := &clientcmdapi.Cluster{
		Server: cmp.Or(o.Server, admin.Host), CertificateAuthorityData: admin.CAData,
		TLSServerName: admin.ServerName, InsecureSkipTLSVerify: admin.Insecure,
	}
	if len(admin.CAData) == 0 && admin.CAFile != "" {
		if cluster.CertificateAuthorityData, err = os.ReadFile(admin.CAFile); err != nil {
			return Access{}, err
		}
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: Account, Contexts: map[string]*clientcmdapi.Context{Account: {Cluster: Account, AuthInfo: Account}},
		Clusters: map[string]*clientcmdapi.Cluster{Account: cluster}, AuthInfos: map[string]*clientcmdapi.AuthInfo{Account: {Token: token}},
	})
	return Access{Kubeconfig: kubeconfig, Expires: expires}, err
}

func createAccount(ctx context.Context, client *typedcore.CoreV1Client, roles *typedrbac.RbacV1Client, role string) error {
	if _, err := roles.ClusterRoles().Get(ctx, role, metav1.GetOptions{}); err != nil {
		return err
	}
	// The binding is not made anew here: every Cluster that leads to this server
	// relies on it, and the renewal of a token must not widen it to the default role.
	binding, err := roles.ClusterRoleBindings().Get(ctx, Account, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil && binding.RoleRef.Name != role {
		return fmt.Errorf("it already has the role %s, and a binding's role cannot be changed: give --cluster-role %[1]s, "+
			"or first run `kubectl delete clusterrolebinding %s` in that cluster", binding.RoleRef.Name, Account)
	}
	if _, err := client.Namespaces().Apply(ctx, applycore.Namespace(kube.SystemNamespace), applying); err != nil {
		return err
	}
	if _, err := client.ServiceAccounts(kube.SystemNamespace).Apply(ctx, applycore.ServiceAccount(Account, kube.SystemNamespace), applying); err != nil {
		return err
	}
	_, err = roles.ClusterRoleBindings().Apply(ctx, applyrbac.ClusterRoleBinding(Account).
		WithRoleRef(applyrbac.RoleRef().WithKind("ClusterRole").WithName(role)).
		WithSubjects(applyrbac.Subject().WithKind("ServiceAccount").WithNamespace(kube.SystemNamespace).WithName(Account)), applying)
	return err
}

// issueToken prefers a token that lasts until its Secret is deleted. A cluster
// that fills no such Secret is asked for one that lasts as long as it allows.
func issueToken(ctx context.Context, client *typedcore.CoreV1Client) (token string, expires time.Time, err error) {
	secret := applycore.Secret(Account, kube.SystemNamespace).WithType(corev1.SecretTypeServiceAccountToken).
		WithAnnotations(map[string]string{corev1.ServiceAccountNameKey: Account})
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, clusterDelay, true, func(context.Context) (bool, error) {
		live, err := client.Secrets(kube.SystemNamespace).Apply(ctx, secret, applying)
		if err == nil {
			token = string(live.Data[corev1.ServiceAccountTokenKey])
		}
		return token != "", err
	})
	if !wait.Interrupted(err) {
		return token, time.Time{}, err
	}
	seconds := int64(10 * 365 * 24 * time.Hour / time.Second)
	issued, err := client.ServiceAccounts(kube.SystemNamespace).CreateToken(ctx, Account,
		&authentication.TokenRequest{Spec: authentication.TokenRequestSpec{ExpirationSeconds: &seconds}}, metav1.CreateOptions{})
	if err != nil {
		return "", time.Time{}, err
	}
	return issued.Status.Token, issued.Status.ExpirationTimestamp.Time, nil
}

// check asks, as the new account, for the one right that every deployment needs.
func check(ctx context.Context, account *rest.Config) error {
	client, err := typedauthorization.NewForConfig(account)
	if err != nil {
		return err
	}
	review := &authorization.SelfSubjectAccessReview{Spec: authorization.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorization.ResourceAttributes{Verb: "create", Resource: "configmaps", Namespace: kube.SystemNamespace},
	}}
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, clusterDelay, true, func(context.Context) (bool, error) {
		answer, err := client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	})
	if wait.Interrupted(err) {
		return errors.New("its role does not let it create ConfigMaps in " + kube.SystemNamespace + ", where the records go")
	}
	return err
}
