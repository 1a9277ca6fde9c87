package record

import (
	"bytes"
	"encoding/json"
)

// Text returns a document as one line of JSON, for people to read.
func (d Document) Text() ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(d)
	return bytes.TrimSuffix(line.Bytes(), []byte("\n")), err
}
