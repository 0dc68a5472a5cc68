package helm

import "github.com/pushboat/pushboat/internal/model"

// Summary describes the newest revision, as `helm list` does. It returns nil if there is none.
func (r *Release) Summary() *model.Release {
	last := r.latest()
	if last == nil {
		return nil
	}
	chart := last.Chart.Metadata
	return &model.Release{
		Name: r.name.Name, Namespace: r.name.Namespace, Revision: last.Version, Status: last.Info.Status.String(),
		Chart: chart.Name, Version: chart.Version, AppVersion: chart.AppVersion,
	}
}
