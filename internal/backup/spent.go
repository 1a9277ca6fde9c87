package backup

import (
	"context"
	"os"
	"time"
)

// A final backup lacks nothing only until its new place begins to run. If it were restored once more with no hold,
// as by a flag that was left on a node whose folder is lost, all that has run since would run again.
const (
	// usedSuffix names a note beside a final backup, which has that backup's id once it has been restored.
	usedSuffix = ".restored"
	// longestMove stands in for the note where that cannot be written, or does not travel with the file.
	longestMove = 24 * time.Hour
)

// isSpent reports whether a final backup may have been restored before.
func (r *restoring) isSpent() bool {
	note, _ := os.ReadFile(r.file.Name() + usedSuffix) // No note is the usual case.
	return string(note) == r.manifest.ID || time.Since(r.manifest.TakenAt) > longestMove
}

func (r *restoring) noteUse(ctx context.Context) {
	if !r.manifest.Final || r.isSpent() {
		return
	}
	if err := os.WriteFile(r.file.Name()+usedSuffix, []byte(r.manifest.ID), 0o600); err != nil {
		r.logger.WarnContext(ctx, "the final backup cannot be marked as restored, so remove it: "+
			"for a day, another restore of it would run its actions again", "error", err)
	}
}
