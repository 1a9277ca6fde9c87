package server

import (
	"context"
	"strings"
	"unicode"

	"github.com/unless/unless/internal/input"
)

// checkPasted refuses a tag or a tenant that matches nothing only for the blanks at its ends, which a paste
// often brings along. It is not trimmed, since a label may really have them.
func (s *Server) checkPasted(ctx context.Context, tag, tenant string) error {
	if err := s.checkPastedLabel(ctx, "tag", tag); err != nil {
		return err
	}
	return s.checkPastedLabel(ctx, "tenant", tenant)
}

func (s *Server) checkPastedLabel(ctx context.Context, field, label string) error {
	trimmed := strings.TrimFunc(label, func(c rune) bool { return unicode.In(c, unicode.White_Space, unicode.Cf) })
	if trimmed == label || s.indexLags(ctx) {
		return nil
	}
	within := grantOf(ctx).Kinds
	if has, err := s.index.HasLabel(ctx, field, label, within); has || err != nil {
		return err
	}
	if has, err := s.index.HasLabel(ctx, field, trimmed, within); !has || err != nil {
		return err
	}
	return input.Refuse(field, "%q has a blank at one end, and nothing has that %s; did you mean %q?", label, field, trimmed)
}
