package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatACommitDropsIsPrunedAndNothingElse(t *testing.T) {
	e, local := newShop(t)
	_, err := local.Server.Client.CoreV1().ConfigMaps(local.Namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "by-hand"}}, metav1.CreateOptions{})
	must(t, err)
	e.AwaitReady("shop", e.Push(files{"apps/web/extra.yaml": configMap("extra", "1")}))
	local.WantValue("extra", "1")
	untouched := local.Untouched("by-hand")

	e.Announce(e.Repo.Remove("apps/web/extra.yaml"))
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("extra", absent)
	local.WantValue("db", "1")

	e.Announce(e.Repo.Remove("apps/db"))
	e.AwaitReady("shop", e.Repo.Head())
	local.WantValue("db", absent)
	local.WantValue("web", "1")
	untouched()
}

func TestMovedObjectsKeepTheirIdentity(t *testing.T) {
	e, local := newShop(t)
	e.AwaitReady("shop", e.Push(files{"apps/web/extra.yaml": configMap("extra", "1")}))
	uid := local.ConfigMap("extra").UID
	for _, move := range [][2]string{{"apps/web/extra.yaml", "apps/db/extra.yaml"}, {"apps/db", "apps/database"}} {
		e.Announce(e.Repo.Move(move[0], move[1]))
		e.AwaitReady("shop", e.Repo.Head())
		if local.ConfigMap("extra").UID != uid {
			t.Fatalf("moving %s replaced the ConfigMap", move[0])
		}
	}
}

func TestSecondClaimOnAnObjectFailsNamingTheOwner(t *testing.T) {
	e, local := newShop(t)
	untouched := local.Untouched("web")
	e.Push(files{"apps/rival/web.yaml": configMap("web", "rival")})
	e.StaysFailed("shop", "shop-apps-rival", "shop-apps-web")

	e.Announce(e.Repo.Remove("apps/rival"))
	e.AwaitReady("shop", e.Repo.Head())
	untouched()
}
