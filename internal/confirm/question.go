// Package confirm says what an action would do in the present state, so that a person can be asked first.
//
// A Question comes with a Token. Whoever carries the action out works the Question out again,
// and goes ahead only if it still matches the Token. So all that a person is told is also checked.
package confirm

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/status"
)

// Question says what an action would do now.
type Question struct {
	// Effects are whole sentences.
	Effects []string `json:"effects"`
	// Commit is the one that is then deployed, to Clusters, if the action decides that.
	Commit   string   `json:"commit,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
	// Stages and Removals are what an approval covers.
	Stages   []StageGroup     `json:"stages,omitempty"`
	Removals []status.Removal `json:"removals,omitempty"`
	// Failure is the last error of a job to retry, and Notes say what else is worth knowing. Both may change without a refusal.
	Failure string   `json:"failure,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// Expect goes in the action's request, which is then refused if the action would do anything else.
	Expect string `json:"expect"`

	// hash covers all that must not change between the question and the action.
	hash string
}

// Sealed returns q with its Expect. That covers the Effects, Commit and Clusters, and
// identity: the action, its subject, and whatever else tells this change from a similar one.
func (q Question) Sealed(identity ...any) Question {
	q.hash = model.Hash(q.Effects, q.Commit, q.Clusters, identity)
	q.Expect = q.hash + "-" + strconv.FormatInt(time.Now().UnixMicro(), 36)
	return q
}

// Token is a Question's Expect, in parts.
type Token struct {
	Hash    string
	AskedAt time.Time
}

var errToken = errors.New(`"expect" must be the value that the action's question gave`)

// ParseToken reads a Question's Expect.
func ParseToken(expect string) (Token, error) {
	hash, at, _ := strings.Cut(expect, "-")
	micros, err := strconv.ParseInt(at, 36, 64)
	if err != nil || len(hash) != len(model.Hash()) || strings.Trim(hash, "0123456789abcdef") != "" {
		return Token{}, errToken
	}
	return Token{Hash: hash, AskedAt: time.UnixMicro(micros)}, nil
}

// Check returns an error, which says what the action would now do, unless expect came from a Question like q.
func (q Question) Check(expect string) error {
	token, err := ParseToken(expect)
	if err == nil && token.Hash != q.hash {
		err = &ChangedError{Effects: q.Effects}
	}
	return err
}

// ChangedError refuses an action that would no longer do what its Question said.
type ChangedError struct {
	// Effects are those that it would have now, if they are known.
	Effects []string
}

func (e *ChangedError) Error() string {
	const refusal = "what this would do has changed since it was shown, so nothing was done"
	if len(e.Effects) == 0 {
		return refusal
	}
	return refusal + ". The question now says: " + strings.Join(e.Effects, " ")
}

func (q *Question) say(format string, args ...any) {
	q.Effects = append(q.Effects, fmt.Sprintf(format, args...))
}

// Moment writes a time within a sentence.
func Moment(t time.Time) string { return t.UTC().Format("2 Jan 15:04:05 UTC") }

// some names the first few, and counts the rest.
func some(names []string) string { return model.JoinFirst(names, 5, ", ") }
