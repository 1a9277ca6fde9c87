// Package faulttest checks Unless's promises on a three-node NATS cluster while
// processes are killed and frozen and connections are broken. It has only tests,
// which need Linux and the build tag fault. See docs/fault-test.md.
package faulttest
