// Package v1alpha1 holds the objects that configure Pushboat. Their specs
// accept every field of Rancher Fleet's objects of the same kinds.
//
// +groupName=pushboat.dev
package v1alpha1

// The API versions under which these objects are accepted.
const (
	Group           = "pushboat.dev"
	Version         = "v1alpha1"
	APIVersion      = Group + "/" + Version
	FleetAPIVersion = "fleet.cattle.io/v1alpha1"
)
