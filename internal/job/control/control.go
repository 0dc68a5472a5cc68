// Package control is the job that carries out a pause, a resume or a rollback.
package control

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/job"
	"github.com/pushboat/pushboat/internal/job/fetch"
	"github.com/pushboat/pushboat/internal/model"
	"github.com/pushboat/pushboat/internal/queue"
	"github.com/pushboat/pushboat/internal/report"
	"github.com/pushboat/pushboat/internal/resync"
	"github.com/pushboat/pushboat/internal/state"
)

const (
	// A receiver waits for a claimed request only a little longer than these two together.
	homeTimeout = 5 * time.Second
	showTimeout = 2 * time.Second

	answerTTL = time.Minute
	// editTTL is how long after asking a person gets the credit for the edit of a file.
	editTTL = time.Hour
)

// Handler runs control jobs.
type Handler struct {
	Config  *config.Live
	Sweeper *resync.Sweeper
	Fetch   *fetch.Handler
	// Reporter is nil unless the configuration is in Kubernetes.
	Reporter *report.Reporter
}

// controlling is a control errand: write a pause or a pin to the configuration, or say how to.
type controlling struct {
	*job.Run
	handler *Handler
	model.ControlRequest
	errand  state.Errand
	subject model.Subject
	reply   model.ControlReply
}

var errWithdrawn = errors.New("the request was withdrawn")

// Run carries out one request, and stores its answer.
func (h *Handler) Run(ctx context.Context, t *job.Run, errand state.Errand) error {
	request, wanted, err := state.Request[model.ControlRequest](ctx, t.Store, errand)
	if err != nil {
		return err
	}
	if !wanted {
		return t.Finish(ctx)
	}
	c := &controlling{Run: t, handler: h, ControlRequest: request, errand: errand, subject: model.Subject{Kind: request.Kind, Name: errand.Subject}}
	err = t.Guard(func() error { return c.run(ctx) })
	if stop := t.Interrupted(ctx, err); stop != nil {
		return stop
	}
	if err != nil {
		c.reply = model.ControlReply{Result: model.ControlRefused, Message: fmt.Sprintf("%v; nothing has changed", err)}
	}
	c.reply.Message, c.reply.Warnings = model.Clip(t.Secrets.Text(c.reply.Message)), t.Warnings(c.reply.Warnings)
	state.PutAnswer(&t.Tx, errand, c.reply, answerTTL)
	return t.Finish(ctx)
}

// run fills in the reply, or returns the reason for a refusal.
func (c *controlling) run(ctx context.Context) error {
	old, err := c.current(ctx)
	if err != nil {
		return err
	}
	var next config.Controls
	var outcome string
	switch c.Action {
	case model.Pause:
		next, outcome = config.Controls{Paused: true, Pin: old.Pin}, "paused"
	case model.Resume:
		outcome = "resumed"
	case model.Rollback:
		if next.Pin, err = c.choosePin(ctx, old); err != nil {
			return err
		}
		c.reply.Commit, outcome = next.Pin.Commit, "pinned to commit "+model.Short(next.Pin.Commit)
	default:
		return fmt.Errorf("this worker does not know the action %q", c.Action)
	}

	intent := state.Intent{Noted: resync.NotedOf(next), By: c.By}
	switch {
	case reflect.DeepEqual(old, next) && c.Action == model.Resume:
		c.reply.Result, c.reply.Message = model.ControlUnchanged, fmt.Sprintf("%s has no pause or pin to remove", c.subject)
	case reflect.DeepEqual(old, next):
		c.reply.Result, c.reply.Message = model.ControlUnchanged, fmt.Sprintf("%s is already %s", c.subject, outcome)
	case c.handler.Reporter == nil && !c.Config.InFolder(c.subject):
		return fmt.Errorf("%s comes from the flags of `pushboat serve --repo`, which cannot hold a pause or a pin: use --config with a folder", c.subject)
	case c.handler.Reporter == nil:
		if c.reply.Edit, err = c.Config.Edit(c.subject, next); err != nil {
			return err
		}
		state.PutIntent(&c.Tx, c.subject, intent, editTTL)
		c.reply.Result, c.reply.Message = model.ControlNeedsEdit,
			fmt.Sprintf("nothing has changed yet: %s will be %s once you edit %s", c.subject, outcome, c.reply.Edit.File)
	default:
		c.reply.Result, c.reply.Message = model.ControlDone, fmt.Sprintf("%s is %s", c.subject, outcome)
		return c.write(ctx, old, next, intent)
	}
	return nil
}

func (c *controlling) current(ctx context.Context) (config.Controls, error) {
	if c.handler.Reporter == nil {
		controls, exists := c.Config.Controls(c.subject)
		if !exists {
			return controls, fmt.Errorf("the worker's configuration has no %s", c.subject)
		}
		return controls, nil
	}
	ctx, cancel := context.WithTimeout(ctx, homeTimeout)
	defer cancel()
	controls, err := c.handler.Reporter.Config.ReadControls(ctx, c.subject)
	if err != nil {
		err = fmt.Errorf("cannot read %s from Kubernetes: %w", c.subject, err)
	}
	return controls, err
}

// write patches the object, at most once however often the job runs.
func (c *controlling) write(ctx context.Context, old, next config.Controls, intent state.Intent) error {
	// The claim is good only briefly, even to a worker that stalls just after it.
	writing, cancel := context.WithTimeout(ctx, homeTimeout)
	defer cancel()
	if claimed, err := c.Store.Claim(ctx, c.errand); err != nil {
		return err
	} else if !claimed {
		return errWithdrawn
	}
	var tx queue.Tx
	state.PutIntent(&tx, c.subject, intent, answerTTL)
	if err := c.Job.Write(ctx, &tx); err != nil {
		return err
	}
	err := c.handler.Reporter.Config.WriteControls(writing, c.subject, old, next)
	switch {
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err):
		state.DeleteIntent(&c.Tx, c.subject)
		return fmt.Errorf("the change of %s was refused by Kubernetes: %w", c.subject, err)
	case err != nil:
		c.reply = model.ControlReply{Result: model.ControlFailed, Message: fmt.Sprintf(
			"the change of %s was not confirmed by Kubernetes, so look at the status before you ask again: %v", c.subject, err)}
	default:
		c.awaitShown(ctx, intent.Noted)
	}
	return nil
}

// awaitShown holds the answer back until the change is in force and in the
// history, so that the next request cannot hide it. Failing that, the sweep notes it.
func (c *controlling) awaitShown(ctx context.Context, want state.Noted) {
	for start := c.Clock.Now(); time.Since(start) < showTimeout && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		snapshot := c.handler.Config.Current()
		if controls, _ := snapshot.Controls(c.subject); resync.NotedOf(controls) == want &&
			c.handler.Sweeper.Agree(ctx, snapshot) == nil && c.handler.Sweeper.NoteControls(ctx, snapshot, c.subject) == nil {
			return
		}
	}
}
