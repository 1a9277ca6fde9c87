package command

import (
	"cmp"
	"time"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/labels/operation"
	"github.com/unless/unless/internal/rules"
)

// The operations that reach every key with a label. The selector is in Tenant or in Tags, and the kind is optional.
const (
	CancelAll Operation = "cancel_all"
	EraseAll  Operation = "erase_all"
)

// SelectsMany reports whether the operation has a selector in place of a key.
func (o Operation) SelectsMany() bool { return o == CancelAll || o == EraseAll }

// Selecting returns the command with a selector. The command must have only its operation and its options so far.
func (c Command) Selecting(kind, tag, tenant string) Command {
	if c.Tenant != "" {
		c.Invalid = input.Refuse("tenant", "is an option of the commands on one key; to select by tenant, give it in the selector")
	}
	c.Kind, c.Tenant = kind, tenant
	if tag != "" {
		c.Tags = rules.NewTags(tag)
	}
	return c
}

func (c *Command) checkAll(now time.Time) error {
	erase := c.Operation == EraseAll
	switch {
	case c.HasID || c.ID != "":
		return input.Refuse("id", "names one action, so it cannot go with a tag or a tenant")
	case c.Key != "":
		return input.Refuse("key", "cannot go with a tag or a tenant")
	case c.Seal:
		return input.Refuse("seal", "is for one key, so it cannot go with a tag or a tenant")
	case erase && c.Force:
		return input.Refuse("force", "is only for a cancel: an erase-all always stops what is running")
	case erase && c.Reason != "":
		return input.Refuse("reason", "is only for a cancel: an erase keeps no text")
	}
	if c.Stamped = c.Stamped || !c.IssuedAt.IsZero(); !c.Stamped {
		c.IssuedAt = now
	}
	begin, err := c.Begin()
	return cmp.Or(c.Invalid, err, begin.Validate(now))
}

// Begin returns a cancel-all or an erase-all as package labels takes it. It must have passed [Command.Check].
func (c *Command) Begin() (operation.Begin, error) {
	label, err := rules.Select(c.Tenant, c.Tags.View(), c.Kind)
	begin := operation.Begin{Label: label, Operation: rules.Operation{
		Kind: c.Kind, Erase: c.Operation == EraseAll, Force: c.Force, Reason: c.Reason, Stamp: c.stamp(),
	}}
	return begin, err
}
