// Package fault checks Unless's promises, on a three-node NATS cluster and on the
// embedded broker, while processes are killed and frozen, connections are broken and history
// is removed. It has only tests, which need Linux and the build tag fault. See docs/fault-test.md.
package fault
