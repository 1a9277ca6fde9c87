//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

func runWithSlowSyncs(*exec.Cmd) error {
	return errors.New("only Linux can delay syncs; leave those trials out with -only /plain")
}
