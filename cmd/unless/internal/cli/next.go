package cli

import (
	"github.com/unless/unless/internal/wire"
)

// noteNext says why nothing will run though a command has succeeded, with the command that is the way out.
func (a *app) noteNext(next *wire.Next) {
	switch {
	case next == nil:
	case next.Resume == nil:
		a.Notef("%s", next.Text)
	default:
		names := []string{next.Resume.Kind}
		if next.Resume.Key != nil {
			names = append(names, *next.Resume.Key)
		}
		a.Notef("%s To do so, run: %s", next.Text, a.Suggest(withTenant("resume", next.Resume.Tenant), names...))
	}
}
