package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/unless/unless/cmd/unless/internal/exit"
)

const (
	// natsMark is a file in a data folder whose actions are on a NATS server.
	natsMark = "nats"
	// logBlocks matches the files in which the embedded broker keeps the logs.
	logBlocks = "jetstream/$G/streams/UNLESS_*_LOG_*/msgs/*.blk"

	movingAdvice = "To move the actions, start the server as before and run: unless backup --final FILE. " +
		"Then start it the new way, with a new --data folder and --restore FILE. To leave them, only give a new --data folder."
)

// checkFolder refuses to change a folder's broker. The server would look healthy, and never run the old broker's actions.
func checkFolder(dir string, withNATS bool) error {
	folder := os.DirFS(dir)
	if !withNATS {
		if _, err := fs.Stat(folder, natsMark); err == nil {
			return exit.WithHint(fmt.Errorf("the folder %s was used with --nats, and its actions are on that broker", dir), movingAdvice)
		}
		return nil
	}
	blocks, err := fs.Glob(folder, logBlocks)
	if err != nil {
		return err
	}
	hasRecords := slices.ContainsFunc(blocks, func(block string) bool {
		info, err := fs.Stat(folder, block)
		return err != nil || info.Size() > 0
	})
	if hasRecords {
		return exit.WithHint(fmt.Errorf("the folder %s has actions of the embedded broker, which --nats would not run", dir), movingAdvice)
	}
	return nil
}

// markFolder is for once the NATS server has answered, so that a mistyped address leaves no mark.
func markFolder(dir string) error {
	const note = "The actions of this folder are on the NATS server that unless serve was given with --nats.\n"
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, natsMark), []byte(note), 0o600))
	if err != nil {
		return fmt.Errorf("write to the data folder: %w", err)
	}
	return nil
}
