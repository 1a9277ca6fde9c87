package backupfile

import (
	"bufio"
	"io"

	"github.com/unless/unless/internal/wholefile"
)

// Save writes a backup's file, which gets its name only once it is whole. It replaces an earlier backup, but no other file.
func Save(path string, write func(io.Writer) error) error {
	return wholefile.Save(path, wholefile.Format{Name: "a backup", Begins: Begins}, write)
}

// Begins reports whether a file is a backup. It takes nothing from the reader.
func Begins(file *bufio.Reader) bool {
	start, _ := file.Peek(len(signature)) // A file that is shorter, or cannot be read, is none.
	return string(start) == signature
}
