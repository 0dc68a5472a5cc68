package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
)

// maxMessages bounds a stored list of warnings or errors.
const maxMessages = 50

// Abridge returns the first of the messages, each redacted and clipped, and then a count
// of the others, which it calls by the plural noun, if there is one.
func Abridge(messages []string, redact func(string) string, noun string) []string {
	var shown []string
	for _, message := range messages[:min(len(messages), maxMessages)] {
		shown = append(shown, model.Clip(redact(message)))
	}
	if len(messages) > maxMessages {
		shown = append(shown, strings.TrimSpace(fmt.Sprintf("and %d more %s", len(messages)-maxMessages, noun)))
	}
	return shown
}

// UnreachableMessage words the failure of a server that does not answer.
func UnreachableMessage(err error, lastContact time.Time) string {
	if lastContact.IsZero() {
		return fmt.Sprintf("%v (last contact: none on record)", err)
	}
	return fmt.Sprintf("%v (last contact %s)", err, lastContact.UTC().Format(time.RFC3339))
}
