package apply

import (
	"encoding/base64"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/redact"
)

// maskedError is an error with other text.
type maskedError struct {
	error
	text string
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.error }

// withoutValues masks a Secret's values in the cluster's refusal of it, which an
// admission policy may quote. A Helm release keeps this text as its description.
func (o *object) withoutValues(err error) error {
	if !o.ref.Is("", "Secret") || !errors.As(err, new(*apierrors.StatusError)) {
		return err
	}
	var values []string
	data, _ := o.want.Object["data"].(map[string]any)
	for _, value := range data {
		encoded, _ := value.(string)
		plain, _ := base64.StdEncoding.DecodeString(encoded) // rendering has refused what does not decode
		values = append(values, string(plain), encoded)
	}
	return maskedError{err, redact.Strictly(err.Error(), values)}
}
