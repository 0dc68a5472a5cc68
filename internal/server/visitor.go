package server

import (
	"context"
	"net/http"

	"github.com/pushboat/pushboat/internal/model"
)

// Visitor is someone whom the dashboard serves. Its rules of access are the API's.
type Visitor struct {
	Name string
	// LoggedIn is false where no login is needed.
	LoggedIn bool
	may      rights
}

// Admit finds out who holds token. It returns ErrNoLogin if nobody does.
func (a *API) Admit(req *http.Request, token string) (*Visitor, error) {
	who, err := a.identify(req, token)
	if err != nil {
		return nil, err
	}
	return &Visitor{Name: who.name, LoggedIn: !a.needsNoLogin(token), may: who.may}, nil
}

// MayRead reports whether the visitor may see a namespace's GitRepos, or all if it is empty.
func (v *Visitor) MayRead(ctx context.Context, namespace string) (bool, error) {
	return v.may(ctx, read, namespace)
}

// MayAct is MayRead for making changes.
func (v *Visitor) MayAct(ctx context.Context, namespace string) (bool, error) {
	return v.may(ctx, act, namespace)
}

// Readable keeps the names in namespaces that the visitor may read.
func (v *Visitor) Readable(ctx context.Context, names []model.Name) ([]model.Name, error) {
	return readable(ctx, v.may, names, namespaceOf)
}
