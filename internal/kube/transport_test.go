package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/pushboat/pushboat/internal/testenv"
)

func leased(ctx context.Context) context.Context {
	return WithCaller(ctx, Caller{Lease: func() error { return nil }})
}

func list(ctx context.Context, c *Client) error {
	_, err := c.Core.ConfigMaps(c.Namespace).List(ctx, metav1.ListOptions{})
	return err
}

func create(ctx context.Context, c *Client, dryRun ...string) error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}}
	_, err := c.Core.ConfigMaps(c.Namespace).Create(ctx, object, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func throttle(retryAfter string) testenv.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestWritesNeedALease(t *testing.T) {
	c, proxy := connect(t, Options{})
	expired := errors.New("expired")
	late := WithCaller(t.Context(), Caller{Lease: func() error { return expired }})
	expectError(t, create(t.Context(), c), "without a lease")
	for _, err := range []error{
		create(late, c), create(As(late, "someone"), c),
		c.Core.ConfigMaps(c.Namespace).Delete(late, "a", metav1.DeleteOptions{}),
		c.Core.RESTClient().Delete().Namespace(c.Namespace).Resource("configmaps").Param("dryRun", "All").Do(late).Error(),
	} {
		if !errors.Is(err, expired) || Unreachable(err) != nil {
			t.Errorf("got %v", err)
		}
	}
	if sent := proxy.Requests(); len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
	must(t, list(late, c))
	must(t, create(late, c, metav1.DryRunAll))
	must(t, create(leased(t.Context()), c))
}

func TestLeaseIsAskedAgainBeforeARepeat(t *testing.T) {
	c, proxy := connect(t, Options{})
	proxy.Intercept(throttle("1"))
	ctx := WithCaller(t.Context(), Caller{Lease: func() error {
		if len(proxy.Writes()) > 0 {
			return errors.New("expired")
		}
		return nil
	}})
	expectError(t, create(ctx, c), "expired")
}

func TestBreakerOpensAndRecovers(t *testing.T) {
	for want, fault := range map[string]testenv.Interceptor{
		"no answer within": testenv.Hang(),
		"unreachable":      testenv.Disconnect(),
		"401":              testenv.Refuse(http.StatusUnauthorized),
		"503":              testenv.Refuse(http.StatusServiceUnavailable),
		"429":              testenv.Refuse(http.StatusTooManyRequests),
		"throttles":        throttle("1"),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			c, proxy := connect(t, Options{Timeout: 2 * time.Second})
			proxy.Intercept(fault)
			err := list(t.Context(), c)
			expectError(t, err, want)
			proxy.Reset()
			for range 20 {
				if err := list(t.Context(), c); Unreachable(err) == nil {
					t.Fatalf("got %v", err)
				}
			}
			if sent := len(proxy.Requests()); sent > 2 || !c.LastContact().IsZero() {
				t.Errorf("%d requests went to a cluster that is down; last contact %v", sent, c.LastContact())
			}
			proxy.Intercept(nil)
			testenv.Eventually(t, 30*time.Second, func() error { return list(t.Context(), c) })
			must(t, create(leased(t.Context()), c))
		})
	}
}

func TestRefusedOrResetConnectionIsNotRetried(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1))
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	}()
	for _, address := range []string{listener.Addr().String(), testenv.FreeAddr(t)} {
		c, err := NewPool(Options{}).Get(inSecret(edited(t, func(s *server, _ *user, _ *pairing) { s.Server = "https://" + address })), eu)
		must(t, err)
		if err := list(t.Context(), c); Unreachable(err) == nil || utilnet.IsProbableEOF(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBriefThrottlingIsWaitedOut(t *testing.T) {
	c, proxy := connect(t, Options{})
	var seen atomic.Int32
	proxy.Intercept(testenv.When(func(*http.Request) bool { return seen.Add(1) == 1 }, throttle("1")))
	must(t, create(leased(t.Context()), c))
}

func TestLongRetryAfterFailsRequestsAtOnceEvenAfterALateAnswer(t *testing.T) {
	c, proxy := connect(t, Options{})
	arrived, release, late := make(chan struct{}), make(chan struct{}), make(chan error)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		close(arrived)
		testenv.HoldUntil(release)(w, r, next)
	})
	go func() { late <- list(t.Context(), c) }()
	<-arrived
	proxy.Intercept(throttle("120"))
	expectError(t, list(t.Context(), c), "429")
	close(release)
	must(t, <-late)
	proxy.Reset()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if expectError(t, list(ctx, c), "429"); len(proxy.Requests()) > 0 {
		t.Error("Retry-After was not obeyed")
	}
}

func TestCallersOwnTroubleLeavesTheBreakerClosed(t *testing.T) {
	c, proxy := connect(t, Options{})
	proxy.Intercept(testenv.Hang())
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := list(ctx, c); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	proxy.Intercept(testenv.Refuse(http.StatusServiceUnavailable))
	if _, err := c.Kind(t.Context(), widget); err == nil || Unreachable(err) != nil || errors.Is(err, ErrNotServed) {
		t.Errorf("an extension server that is down gave %v", err)
	}
	proxy.Intercept(nil)
	must(t, list(t.Context(), c))
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	c, proxy := connect(t, Options{})
	other := testenv.SharedCluster(t).Proxy(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, other.Config.Host+r.URL.Path, http.StatusTemporaryRedirect)
	})
	if expectError(t, list(t.Context(), c), "another server"); len(other.Requests()) > 0 {
		t.Error("the redirect was followed")
	}
}

func TestImpersonation(t *testing.T) {
	c, _ := connect(t, Options{})
	account := "system:serviceaccount:" + c.Namespace + ":deployer"
	ctx := As(leased(t.Context()), account)
	err := create(ctx, c)
	if expectError(t, err, account); !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
	must(t, create(As(ctx, ""), c))

	c, err = NewPool(Options{}).Get(inSecret(edited(t, func(_ *server, u *user, _ *pairing) { u.Impersonate = "limited" })), eu)
	must(t, err)
	expectError(t, list(t.Context(), c), `"limited"`)
	expectError(t, list(ctx, c), "the kubeconfig impersonates")
}

func TestSlowWriteIsGivenTimeOnlyWhileTheServerAnswers(t *testing.T) {
	c, proxy := connect(t, Options{Timeout: 2 * time.Second})
	isWrite := func(r *http.Request) bool { return r.Method != http.MethodGet }
	proxy.Intercept(testenv.When(isWrite, testenv.Delay(3*time.Second)))
	must(t, create(leased(t.Context()), c))

	proxy.Intercept(testenv.Hang())
	err := create(leased(t.Context()), c)
	if expectError(t, err, "no answer within 2s"); Unreachable(err) == nil {
		t.Errorf("got %v", err)
	}
}
