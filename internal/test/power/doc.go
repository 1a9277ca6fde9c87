// Package power cuts the power of real processes, each with the embedded broker on a file system image,
// and checks that nothing acknowledged is lost and that no operator is needed. It has only tests,
// which need the build tag power, Linux, root, mkfs.ext4 and mkfs.xfs.
package power
