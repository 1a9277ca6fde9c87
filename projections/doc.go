// Package projections folds a namespace's log into other things:
//
//   - a [Projection] keeps a read model of your own, with a checkpoint that you save beside it;
//   - a [Group] hands events to a service, and keeps its place on the broker;
//   - [Stats] count each kind's actions and measure its backlog.
//
// Each takes the store of a scheduler, which need not be in Run.
package projections
