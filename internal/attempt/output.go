package attempt

import (
	"context"
	"errors"
	"sync"

	"github.com/unless/unless/internal/rules"
)

var (
	errOutputOfUndo = errors.New("unless: an undo cannot set an output")
	errOutputLate   = errors.New("unless: the attempt has ended, so it is too late to set its output")
)

// pendingOutput is what a handler has set, until its attempt ends. Any of the handler's goroutines may set it.
type pendingOutput struct {
	mu     sync.Mutex
	output rules.Output
	taken  bool
}

func (p *pendingOutput) set(output rules.Output) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken {
		return errOutputLate
	}
	p.output = output
	return nil
}

func (p *pendingOutput) take() rules.Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken = true
	return p.output
}

// SetOutput gives the JSON that is stored if the attempt succeeds. The caller has checked it.
func (a *Running) SetOutput(data []byte) error {
	if a.Undo {
		return errOutputOfUndo
	}
	return a.pending.set(rules.Output{Data: data})
}

// LoseOutput tells the log and the action's history of an output that cannot be kept. The context is the handler's.
func LoseOutput(ctx context.Context, loss rules.OutputLoss, cause error) {
	if a, ok := ctx.Value(runningKey{}).(*Running); ok {
		_ = a.pending.set(a.runner.loseOutput(ctx, a.token, loss, cause)) // Once the attempt has ended, the log is enough.
	}
}

func (c Claims) loseOutput(ctx context.Context, t Token, loss rules.OutputLoss, cause error) rules.Output {
	c.Store.Namespace().Logger.WarnContext(ctx, "a handler succeeded, but its output is not kept",
		"kind", t.Kind, "key", t.Key, "reason", loss, "error", cause)
	return rules.Output{Lost: loss}
}

// encodedOutput cannot fail, since a completion matters more than its output.
func (c Claims) encodedOutput(ctx context.Context, t Token, output rules.Output) rules.Output {
	if len(output.Data) == 0 {
		return output
	}
	// Nothing renews the lease meanwhile, and a renewal may have been due.
	ctx, cancel := context.WithTimeout(ctx, max(c.Lease/renewalsPerLease, leastPatience))
	defer cancel()
	encoded, err := c.Store.Coder.EncodeOutput(ctx, t.Kind, t.Key, output.Data)
	if err != nil {
		return c.loseOutput(ctx, t, rules.OutputNotEncrypted, err)
	}
	return encoded
}
