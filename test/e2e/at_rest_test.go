package e2e

import (
	"fmt"
	"testing"
)

func TestAClaimIsReadyUntilAPodWaitsForIt(t *testing.T) {
	e := newEnv(t)
	local := e.AddCluster("local", nil)
	e.SetGitRepo("shop", "paths: [apps/*]")
	class := local.Namespace + "-late"
	commit := e.Repo.Commit(files{
		"apps/web/fleet.yaml": "helm: {atomic: true}",
		"apps/web/class.yaml": fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, "+
			"provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}", class),
		"apps/web/claim.yaml": fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, "+
			"spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}", class),
	})
	e.Start()
	e.AwaitReady("shop", commit)

	e.Push(files{
		"apps/web/fleet.yaml": "",
		"apps/web/pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: user}, " +
			"spec: {containers: [{name: a, image: a}], volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]}}",
	})
	wantText(t, e.awaitDeployment("shop", "shop-apps-web on local", "Progressing").Message, "data", "the Pod user waits for it")
}
