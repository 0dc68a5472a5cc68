package testenv

import (
	admission "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
	batch "k8s.io/client-go/kubernetes/typed/batch/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	rbac "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
)

// Clientset has the API groups that tests use. client-go's has them all, which adds a minute to a first build.
type Clientset struct {
	admission *admission.AdmissionregistrationV1Client
	apps      *apps.AppsV1Client
	batch     *batch.BatchV1Client
	core      *core.CoreV1Client
	rbac      *rbac.RbacV1Client
}

// NewClientset panics if config is not valid.
func NewClientset(config *rest.Config) *Clientset {
	return &Clientset{
		admission.NewForConfigOrDie(config), apps.NewForConfigOrDie(config), batch.NewForConfigOrDie(config),
		core.NewForConfigOrDie(config), rbac.NewForConfigOrDie(config),
	}
}

// AdmissionregistrationV1 is for admission webhooks and policies.
func (c *Clientset) AdmissionregistrationV1() admission.AdmissionregistrationV1Interface {
	return c.admission
}

// AppsV1 is for Deployments and their like.
func (c *Clientset) AppsV1() apps.AppsV1Interface { return c.apps }

// BatchV1 is for Jobs.
func (c *Clientset) BatchV1() batch.BatchV1Interface { return c.batch }

// CoreV1 is for the kinds that have no group.
func (c *Clientset) CoreV1() core.CoreV1Interface { return c.core }

// RbacV1 is for roles and their bindings.
func (c *Clientset) RbacV1() rbac.RbacV1Interface { return c.rbac }
