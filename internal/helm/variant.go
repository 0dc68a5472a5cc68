package helm

import (
	"github.com/pushboat/pushboat/internal/helm/templating"
	"github.com/pushboat/pushboat/internal/manifest"
)

// Variant is a way to render a chart that changes none of its inputs. What comes out
// differently in another variant is thus no evidence that git has changed.
type Variant struct {
	Number  int
	Upgrade bool
	// Later asks for a second to pass first.
	Later   bool
	Lookups Lookups
	// EarlierCluster renders with Capabilities.Earlier.
	EarlierCluster bool
	Nulls          templating.NullRule
}

// Lookups says which objects a chart's lookups must not find.
type Lookups int

// What can be hidden.
const (
	HideNothing Lookups = iota
	HideOwn             // the bundle's objects
	HideAll
)

// RenderVariant renders the bundle's chart once more.
type RenderVariant func(Variant) (objects, hooks []manifest.Object, err error)
