//go:build linux || darwin || freebsd

package embedded

import "syscall"

func freeBytes(dir string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return int64(uint64(disk.Bavail) * uint64(disk.Bsize)), err //nolint:unconvert // The fields' types differ between systems.
}
