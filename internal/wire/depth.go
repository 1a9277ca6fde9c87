package wire

import "github.com/unless/unless/internal/command"

// Depth returns how deep valid JSON nests.
func Depth(value []byte) int { return command.Depth(value) }
