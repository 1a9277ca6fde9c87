package broker

import "math"

// Purpose is what a write is for. As storage fills, the purposes are refused in their order, so whatever could go on
// without end stops while there is still room for the writes that end work or free storage.
type Purpose uint8

// The purposes, beside that of a schedule, which is refused when an occurrence is.
const (
	// ForOccurrence is the start of an occurrence, or its being missed. Either makes the next one.
	ForOccurrence Purpose = iota
	// ForNextAttempt is a start after a failure or a snooze.
	ForNextAttempt
	// ForChange is a command that ends nothing, such as a reschedule, saved progress, or a cancel with nothing to take back.
	ForChange
	// ForFirstAttempt is the start of an action for which room was kept when it was scheduled.
	ForFirstAttempt
	// ForRenewal keeps the lease of a running attempt.
	ForRenewal
	// ForControl is the resuming of a series, or the beginning of a cancel-all or an erase-all.
	ForControl
	// ForEnding is a cancel, an erase, a pause, a result, or the cleaner's work. Only the broker refuses it.
	ForEnding
)

// The shares of a storage limit up to which each purpose may write.
const (
	// These count what is used together with what is kept for the waiting actions.
	usableShare      = 0.85
	nextAttemptShare = 0.88
	triggerShare     = 0.92

	// These count only what is used. What is kept is a high estimate, so a retry goes on regardless up to ampleShare.
	ampleShare        = 0.66
	changeShare       = 0.93
	firstAttemptShare = 0.96
	renewalShare      = 0.97
	controlShare      = 0.98
)

// Rooms has, for each purpose, how many more bytes it may write to one copy of the log.
type Rooms [ForEnding + 1]int64

func unlimitedRooms() (rooms Rooms) {
	for purpose := range rooms {
		rooms[purpose] = math.MaxInt64
	}
	return rooms
}

// usage is how one storage limit stands. Its bytes count every copy.
type usage struct{ limit, used, owed, copies int64 }

func (u usage) roomBelow(share float64) int64 {
	return (int64(float64(u.limit)*share) - u.used) / u.copies
}

func (u usage) unreservedBelow(share float64) int64 { return u.roomBelow(share) - u.owed/u.copies }

func (u usage) rooms() Rooms {
	return Rooms{
		ForOccurrence:   u.unreservedBelow(usableShare),
		ForNextAttempt:  max(u.unreservedBelow(nextAttemptShare), u.roomBelow(ampleShare)),
		ForChange:       u.roomBelow(changeShare),
		ForFirstAttempt: u.roomBelow(firstAttemptShare),
		ForRenewal:      u.roomBelow(renewalShare),
		ForControl:      u.roomBelow(controlShare),
		ForEnding:       u.roomBelow(1),
	}
}

// consider narrows a survey to what one more limit allows.
func (s *Survey) consider(u usage) {
	if u.limit <= 0 {
		return
	}
	for purpose, room := range u.rooms() {
		s.RoomFor[purpose] = min(s.RoomFor[purpose], room)
	}
	room := u.unreservedBelow(usableShare)
	if room >= s.Room {
		return
	}
	s.Room, s.Limit, s.Used = room, u.limit, u.used
	s.Taken = float64(u.used+u.owed) / (float64(u.limit) * usableShare)
	s.TriggerRoom = u.unreservedBelow(triggerShare) - room
}
