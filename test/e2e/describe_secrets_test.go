package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/pushboat/pushboat/internal/testenv"
)

func TestCauseAndDriftShowNoRotatedOrGeneratedSecret(t *testing.T) {
	values := func(value string) map[string]string {
		return map[string]string{"values.yaml": "value: " + value + "\nkey: \"first line\\nline-hunter2\""}
	}
	e, local := newWatchedShop(t, func(c *cluster) files {
		c.applySecret("values", values("old-hunter2"))
		return merged(releaseOfWeb("valuesFrom: [{secretKeyRef: {name: values}}]"), files{"apps/web/templates/more.yaml": workload("web", "web:1", 1) +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: 'p{{ randAlphaNum 20 }}'}}\n"})
	})
	local.AwaitValue("web", "old-hunter2")
	local.applySecret("values", values("new-hunter2"))
	local.AwaitValue("web", "new-hunter2")
	local.awaitRevision(2)
	generated, err := base64.StdEncoding.DecodeString(strings.Trim(local.liveField("Secret", "login", "data", "password"), `"`))
	must(t, err)

	local.addPodOf("Deployment", "web", waitsWith("CreateContainerError", "it quotes old-hunter2, line-hunter2, "+string(generated)))
	wantText(t, local.awaitMessage("Progressing", "it quotes").Message, "it quotes [redacted], [redacted], [redacted]")

	// This is what `kubectl rollout undo` does to a value in a pod template.
	local.setByHand("web", "back to old-hunter2")
	d := local.awaitDescribed("web", "ConfigMap web Drifted, Deployment web Progressing, Secret login Ready")
	wantText(t, d.Objects[0].Diff, "-  value: back to [redacted]\n")

	// A held deployment is not rendered against its release.
	e.InForce(func() { e.SetGitRepo("shop", "paths: [apps/*]", "paused: true") })
	local.applySecret("values", values("third"))
	d = local.awaitDescribed("web", "Deployment web Progressing, ConfigMap web Ready, Secret login Ready")
	wantText(t, d.Objects[0].Message, "it quotes [redacted], [redacted], [redacted]")
	e.wantNotInRedis("hunter2")

	// Without the release, nothing says what to mask.
	local.Proxy.Intercept(testenv.When(func(r *http.Request) bool {
		return !testenv.FromWatcher(r) && strings.HasSuffix(r.URL.Path, "/secrets")
	}, testenv.Refuse(http.StatusForbidden)))
	local.awaitUndescribed("web", "read the Helm release")
}

// awaitRevision waits until the release of web is deployed at a revision.
func (c *cluster) awaitRevision(revision int) {
	c.e.t.Helper()
	c.e.Eventually(func() error {
		if r := c.describe("web").Release; r.Revision != revision || r.Status != "deployed" {
			return fmt.Errorf("the release is %+v", r)
		}
		return nil
	})
}

func TestImageSetByHandShowsItsDriftAndItsCauseAndNoOtherField(t *testing.T) {
	_, local := newWatchedShop(t, func(*cluster) files { return files{"apps/web/web.yaml": workload("web", "web:1", 1)} })
	local.awaitVerdict("web", "Progressing", "")
	local.mergePatch("Deployment", "web", "kubectl-set",
		`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"web:typo","env":[{"name":"PASSWORD","value":"hunter2"}]}]}}}}`)
	local.awaitMessage("Drifted", "image changed")
	local.addPodOf("Deployment", "web", waitsWith("ErrImagePull", "not found"))
	const cause = "ImagePullBackOff: container main cannot pull the image web:typo"
	wantSame(t, "the problem", local.awaitMessage("Drifted", "image changed", cause).Problem.Reason, "ImagePullBackOff")

	// The variable is another manager's, and so no drift.
	web := local.awaitDescribed("web", "Deployment web Drifted").Objects[0]
	wantText(t, web.Message, "image changed", cause)
	wantText(t, web.Diff, "image: web:typo", "image: web:1", "name: main")
	wantSame(t, "the variable is shown", strings.Contains(web.Diff, "hunter2"), false)
}
