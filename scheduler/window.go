package scheduler

import "github.com/unless/unless/internal/command"

// Window starts attempts only in these hours, such as "MON-FRI 08:00-20:00; SAT 10:00-14:00" or "22:00-06:00".
// It needs a [WindowZone], which each schedule may give for a kind's default window. The empty text means no window.
//
// A fire time outside the window moves to the next opening, and the action can be changed or cancelled until then.
// Deadlines count from the moved time. Undos are exempt, and a series takes no window.
func Window(hours string) KindOption {
	return setter{func(c *command.Command) { c.Window = hours }}
}

// WindowZone is the IANA zone, such as "Europe/Berlin", or the offset, such as "+01:00", of a [Window].
func WindowZone(name string) KindOption {
	return setter{func(c *command.Command) { c.WindowZone = name }}
}
