package report

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/model"
)

// gather writes the webhook secrets to the one Secret that receivers may read.
func (r *Reporter) gather(ctx context.Context) error {
	data, err := json.Marshal(r.Config.Current().WebhookSecrets(model.Name{}))
	if err != nil {
		return err
	}
	secrets := r.Core.Secrets(r.Gathered.Namespace)
	current, err := secrets.Get(ctx, r.Gathered.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("--webhook-secrets: %s", err.Error()) // not wrapped: Handle would retry a NotFound without logging it
	}
	if string(current.Data[config.GatheredKey]) == string(data) {
		return nil
	}
	patch, err := json.Marshal(corev1.Secret{Data: map[string][]byte{config.GatheredKey: data}})
	if err == nil {
		_, err = secrets.Patch(ctx, r.Gathered.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
