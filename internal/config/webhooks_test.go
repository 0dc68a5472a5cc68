package config

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pushboat/pushboat/api/v1alpha1"
	"github.com/pushboat/pushboat/internal/model"
)

func TestOneTenantCannotOverfillTheGatheredSecret(t *testing.T) {
	t.Parallel()
	var objects Objects
	add := func(namespace, name string, size int) {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		objects.Repos = append(objects.Repos, &v1alpha1.GitRepo{ObjectMeta: meta, Spec: v1alpha1.GitRepoSpec{WebhookSecret: name}})
		objects.Secrets = append(objects.Secrets, &corev1.Secret{ObjectMeta: meta, Data: map[string][]byte{"token": make([]byte, size), "other": make([]byte, 5000)}})
	}
	add("default", "fits", maxWebhookSecret)
	add("default", "huge", 800_000)
	for i := range 300 {
		add("many", strconv.Itoa(i), maxWebhookSecret)
	}
	worker := NewSnapshot(objects, time.Time{}, nil)
	data, err := json.Marshal(worker.WebhookSecrets(model.Name{}))
	if must(t, err); len(data) > corev1.MaxSecretSize {
		t.Errorf("%d bytes are gathered", len(data))
	}
	objects.Secrets = []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gathered"}, Data: map[string][]byte{GatheredKey: data}}}
	receiver := NewSnapshot(objects, time.Time{}, nil)

	for _, secrets := range []WebhookSecrets{worker.WebhookSecrets(model.Name{}), receiver.WebhookSecrets(name("gathered"))} {
		if keys, err := secrets.Of(worker.Repo(name("fits"))); err != nil || len(keys["token"]) != maxWebhookSecret {
			t.Errorf("a Secret within the limit gives %d bytes and %v", len(keys["token"]), err)
		}
		for key, want := range map[model.Name]string{name("huge"): "limit of 4 KiB", {Namespace: "many", Name: "7"}: "limit of 1 MB"} {
			if keys, err := secrets.Of(worker.Repo(key)); keys != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", key, err, want)
			}
		}
	}
}
