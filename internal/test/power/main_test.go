//go:build power && linux

package power

import (
	"log"
	"os"
	"testing"

	"github.com/unless/unless/internal/test/testdisk"
)

func TestMain(m *testing.M) {
	var err error
	if os.Getenv(nodeVariable) != "" {
		err = serveNode()
	} else {
		err = testdisk.Isolate(func() { os.Exit(m.Run()) })
	}
	if err != nil {
		log.Fatal(err)
	}
}
