package render

import (
	"slices"
	"testing"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/sops"
	"github.com/pushboat/pushboat/internal/testenv"
)

func TestARemoteResourceIsNeverDecrypted(t *testing.T) {
	encrypted := testenv.NewAgeKey(t).EncryptSecret(object("ConfigMap", "theirs") + "data: {a: b}\n")
	in := input(t, map[string]string{"app/kustomization.yaml": "resources: [own.yaml, https://files.invalid/a.yaml]", "app/own.yaml": encrypted})
	var err error
	in.Files, err = bundle.Localize(in.Files, "app", func(bundle.Remote) (bundle.Fetched, error) { return bundle.Fetched{File: []byte(encrypted)}, nil }, nil)
	if err != nil {
		t.Fatal(err)
	}
	var opened []string
	in, err = ReplaceEncrypted(in, func(file *sops.File) ([]byte, error) {
		opened = append(opened, file.Name)
		return []byte(object("ConfigMap", "own")), nil
	})
	if err != nil || !slices.Equal(opened, []string{"app/own.yaml"}) {
		t.Fatalf("opened %v (%v)", opened, err)
	}
	_, err = Render(t.Context(), in, nil)
	wantError(t, err, "SOPS ciphertext from a.yaml of the remote files.invalid. Downloaded files are never decrypted")
}

func TestCiphertextInAGeneratedSecretIsTracedToItsRemote(t *testing.T) {
	encrypted := testenv.NewAgeKey(t).EncryptSecret(object("ConfigMap", "theirs") + "data: {a: b}\n")
	in := input(t, map[string]string{"app/kustomization.yaml": "resources: ['git@git.invalid:team/base//prod']"})
	base := bundle.Files{"prod/kustomization.yaml": []byte("secretGenerator: [{name: s, files: [s.yaml]}]"), "prod/s.yaml": []byte(encrypted)}
	var err error
	in.Files, err = bundle.Localize(in.Files, "app", func(bundle.Remote) (bundle.Fetched, error) { return bundle.Fetched{Base: base}, nil }, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = Render(t.Context(), in, nil)
	wantError(t, err, "prod/s.yaml of the remote git_git.invalid_team_base. Downloaded files are never decrypted")
}
