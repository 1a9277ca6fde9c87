// Package crash checks retention and erase from outside, on real processes
// that are killed or frozen and on the files that they leave. It has only tests
// and benchmarks. The slow tests need the build tag fault, and those that build
// an earlier release from the git history need the tag release.
package crash
