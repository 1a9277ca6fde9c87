package rules

// These limits keep the fullest timeline, with the events of a decision on it, within one message.
const (
	// maxUnsettled is how many unsettled actions a key may have.
	maxUnsettled = 64
	// maxRemembered is how many settled actions a key remembers, and also how many cancels, seals and passed skips.
	maxRemembered = 16
	// maxSkips is how many coming skips a series may have.
	maxSkips = 64
	// maxFailedOccurrences is how many failed occurrences a series keeps for a retry.
	maxFailedOccurrences = 16
	// maxWholeReasons is how many events of one cancel keep the whole reason on a crowded key.
	maxWholeReasons = 32
	// maxTraceBytes bounds a trace parent or a trace state. A longer one is left out.
	maxTraceBytes = 512
)

// These limits bound the work of one call.
const (
	// maxCatchUp is how many missed occurrences a series goes through.
	maxCatchUp = 1000
	// maxPreview is how many fire times a preview gives.
	maxPreview = 1000
)
