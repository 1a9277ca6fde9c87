// Package fleet has only tests: several schedulers on one namespace, brokers
// that are away, full or wrongly set up, wrong clocks, retention and repair.
//
// Those that need minutes or much disk are behind the build tag "fault".
package fleet
