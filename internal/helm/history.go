package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/pushboat/pushboat/internal/apply"
)

// history is a release's revisions, in the Secrets and the format that Helm uses.
type history struct {
	session *apply.Session
	name    apply.Release
	revisions
	// secrets holds every revision's Secret as it was last seen, by name.
	secrets map[string]*corev1.Secret
}

func readHistory(ctx context.Context, session *apply.Session, name apply.Release) (*history, error) {
	h := &history{session: session, name: name, secrets: map[string]*corev1.Secret{}}
	stored, err := h.driver(ctx).Query(map[string]string{"name": name.Name, "owner": "helm"})
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, fmt.Errorf("read the Helm release %s/%s: %w", name.Namespace, name.Name, err)
	}
	h.revisions = slices.DeleteFunc(stored, func(r *release.Release) bool {
		return r.Info == nil || r.Chart == nil || r.Chart.Metadata == nil
	})
	slices.SortFunc(h.revisions, func(a, b *release.Release) int { return a.Version - b.Version })
	return h, nil
}

func (h *history) nextVersion() int {
	last := 0
	for _, secret := range h.secrets {
		version, _ := strconv.Atoi(secret.Labels["version"])
		last = max(last, version)
	}
	return last + 1
}

func secretName(r *release.Release) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, r.Version)
}

// maxStoredFiles spares the seconds it takes to compress files that are unlikely to fit a Secret.
const maxStoredFiles = 4 << 20

// save creates or updates a revision.
func (h *history) save(ctx context.Context, r *release.Release) error {
	store, key := h.driver(ctx), secretName(r)
	write := func() error {
		if _, stored := h.secrets[key]; stored {
			return store.Update(key, r)
		}
		return h.session.InNamespace(ctx, h.name.Namespace, func() error { return store.Create(key, r) })
	}
	// Helm reads and rolls back a revision without its chart's sources, of which crds/ can be huge.
	size := 0
	for _, file := range r.Chart.Files {
		size += len(file.Data)
	}
	if size > maxStoredFiles {
		r.Chart.Files = nil
	}
	err := write()
	if tooLarge(err) {
		r.Chart.Files, r.Chart.Templates, r.Chart.Schema = nil, nil, nil
		err = write()
	}
	if tooLarge(err) {
		return fmt.Errorf("store the Helm release, whose objects and values must fit in 1 MiB once compressed: %w", err)
	}
	if err != nil {
		return fmt.Errorf("store revision %d of the Helm release: %w", r.Version, err)
	}
	if i := slices.IndexFunc(h.revisions, func(old *release.Release) bool { return old.Version == r.Version }); i >= 0 {
		h.revisions[i] = r
	} else {
		h.revisions = append(h.revisions, r)
	}
	return nil
}

func tooLarge(err error) bool {
	return apierrors.IsRequestEntityTooLargeError(err) || apierrors.HasStatusCause(err, metav1.CauseTypeTooLong)
}

// trim deletes the revisions that decideTrim chooses.
func (h *history) trim(ctx context.Context, keep int) error {
	return h.deleteRevisions(ctx, h.takeExcess(keep))
}

// takeExcess takes the revisions that decideTrim chooses out of the history, and returns their Secrets, oldest first.
func (h *history) takeExcess(keep int) (secrets []*corev1.Secret) {
	for _, r := range decideTrim(h.revisions, keep) {
		if secret := h.secrets[secretName(r)]; secret != nil { // someone's copy under another name stays
			secrets = append(secrets, secret)
		}
		h.revisions = slices.DeleteFunc(h.revisions, func(old *release.Release) bool { return old == r })
	}
	return secrets
}

// deleteRevisions deletes each Secret on condition that it is as it was last seen. It leaves the history's own fields alone.
func (h *history) deleteRevisions(ctx context.Context, secrets []*corev1.Secret) error {
	for _, secret := range secrets {
		err := h.session.Client.Core.Secrets(h.name.Namespace).Delete(ctx, secret.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion},
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete revision %s of the Helm release: %w", secret.Labels["version"], err)
		}
	}
	return nil
}

func (h *history) driver(ctx context.Context) *driver.Secrets {
	return driver.NewSecrets(boundSecrets{SecretInterface: h.session.Client.Core.Secrets(h.name.Namespace), ctx: ctx, seen: h.secrets})
}

// boundSecrets gives Helm's driver, which takes no context, the job's context, through
// which the transport checks the lease. It also makes each update conditional, and keeps what Helm 4 stored.
type boundSecrets struct {
	typedcore.SecretInterface
	ctx  context.Context
	seen map[string]*corev1.Secret
}

func (b boundSecrets) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	list, err := b.SecretInterface.List(b.ctx, options)
	if err == nil {
		for _, secret := range list.Items {
			b.seen[secret.Name] = &secret
		}
	}
	return list, err
}

func (b boundSecrets) Create(_ context.Context, secret *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	return b.note(b.SecretInterface.Create(b.ctx, secret, options))
}

func (b boundSecrets) Update(_ context.Context, secret *corev1.Secret, options metav1.UpdateOptions) (*corev1.Secret, error) {
	stored := b.seen[secret.Name]
	secret.ResourceVersion = stored.ResourceVersion
	data, err := keepApplyMethod(stored.Data[releaseKey], secret.Data[releaseKey])
	if err != nil {
		return nil, err
	}
	secret.Data[releaseKey] = data
	return b.note(b.SecretInterface.Update(b.ctx, secret, options))
}

func (b boundSecrets) note(secret *corev1.Secret, err error) (*corev1.Secret, error) {
	if err == nil {
		b.seen[secret.Name] = secret
	}
	return secret, err
}
