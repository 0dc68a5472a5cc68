package templating

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"
)

// Earlier returns a guess at what the cluster was when a release was installed on it:
// it is a few versions older, and serves only the APIs that are built in.
func (c Capabilities) Earlier() Capabilities {
	const versionsBack = 3
	version, err := semver.NewVersion(cmp.Or(c.KubeVersion, offlineKubeVersion))
	if err != nil || version.Minor() < versionsBack {
		return Capabilities{KubeVersion: c.KubeVersion}
	}
	return Capabilities{KubeVersion: fmt.Sprintf("v%d.%d.0", version.Major(), version.Minor()-versionsBack)}
}
