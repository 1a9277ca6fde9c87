// Package testdisk gives tests file systems whose power they can cut. It needs Linux and root.
package testdisk
